//! Arrays whose axes have one-letter names, as in an einsum.

use xlava_hlo::{BinaryOp, Dot, DotAlgorithm, Op, Value};
use xlava_shape::{ArrayShape, ElementType};

#[derive(Clone)]
pub(super) struct Tensor<'b> {
    pub(super) value: Value<'b>,
    pub(super) axes: String,
}

impl<'b> Tensor<'b> {
    pub(super) fn with(&self, value: Value<'b>) -> Self {
        Tensor { value, axes: self.axes.clone() }
    }

    pub(super) fn ty(&self) -> ElementType {
        self.value.element_type()
    }

    fn positions(&self, axes: &str) -> Vec<usize> {
        axes.chars().map(|axis| self.axes.find(axis).expect("the tensor has that axis")).collect()
    }

    fn axes_where(&self, test: impl Fn(char) -> bool) -> String {
        self.axes.chars().filter(|&axis| test(axis)).collect()
    }

    pub(super) fn extent(&self, axis: char) -> usize {
        self.value.dims()[self.positions(&axis.to_string())[0]]
    }

    /// Each element's index along `axis`.
    pub(super) fn indices(&self, axis: char) -> Value<'b> {
        self.value.builder().iota(ElementType::S32, self.value.dims(), self.positions(&axis.to_string())[0])
    }

    pub(super) fn transposed(&self, axes: &str) -> Self {
        let value = if axes == self.axes { self.value } else { self.value.transpose(self.positions(axes)) };
        Tensor { value, axes: axes.into() }
    }

    /// Broadcast to the axes of `other`.
    pub(super) fn spread(&self, other: &Self) -> Self {
        let own = self.transposed(&other.axes_where(|axis| self.axes.contains(axis)));
        other.with(own.value.broadcast(other.value.dims(), other.positions(&own.axes)))
    }

    /// The sum or the maximum over all but the `kept` axes.
    pub(super) fn reduced(&self, op: BinaryOp, kept: &str) -> Self {
        let (b, ty) = (self.value.builder(), self.ty());
        // As in NumPy's `sum` under JAX, narrow floats are added in f32.
        let wide = if op == BinaryOp::Add && ty.bit_width() < 32 { ElementType::F32 } else { ty };
        let init = b.scalar(wide, if op == BinaryOp::Add { 0.0 } else { f64::NEG_INFINITY });
        let dimensions = self.positions(&self.axes_where(|axis| !kept.contains(axis)));
        let reduce = Op::Reduce { dimensions, reducer: b.scalar_function(wide, |x, y| x.binary(op, y)) };
        let value = b.op(reduce, &[self.value.convert(wide), init]).convert(ty);
        Tensor { value, axes: self.axes_where(|axis| kept.contains(axis)) }.transposed(kept)
    }

    /// The product with `other`, summed over the axes that `axes` leaves out.
    pub(super) fn einsum(&self, other: &Self, axes: &str, ty: ElementType, algorithm: DotAlgorithm) -> Self {
        let batch = self.axes_where(|axis| other.axes.contains(axis) && axes.contains(axis));
        let contracting = self.axes_where(|axis| !axes.contains(axis));
        let dot = Dot {
            lhs_batch: self.positions(&batch),
            rhs_batch: other.positions(&batch),
            lhs_contracting: self.positions(&contracting),
            rhs_contracting: other.positions(&contracting),
            algorithm,
            ..Dot::default()
        };
        let lhs_free = self.axes_where(|axis| !other.axes.contains(axis));
        let rhs_free = other.axes_where(|axis| !self.axes.contains(axis));
        let own_axes = batch + &lhs_free + &rhs_free;
        let extent = |axis| if self.axes.contains(axis) { self.extent(axis) } else { other.extent(axis) };
        let shape = ArrayShape::new(ty, Vec::from_iter(own_axes.chars().map(extent)));
        let value = self.value.builder().op_as(Op::Dot(Box::new(dot)), &[self.value, other.value], shape);
        Tensor { value, axes: own_axes }.transposed(axes)
    }
}
