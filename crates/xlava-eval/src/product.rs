//! Dot and convolution. They sum in the widest type of the result's kind.

use std::num::Wrapping;

use num_complex::Complex64;
use xlava_hlo::{Convolution, Dot, DotArithmetic};
use xlava_shape::{ArrayShape, ElementType, FloatFormat, Literal};

use crate::index::{Grid, tabulate};
use crate::scalar::{Number, Scalar};
use crate::window::{Axis, taps};

pub(crate) enum Product<'a> {
    Dot(&'a Dot),
    Convolution(&'a Convolution),
}

impl Product<'_> {
    pub(crate) fn of(&self, lhs: &Literal, rhs: &Literal, shape: &ArrayShape) -> Literal {
        let is_of_floats = [lhs.shape(), rhs.shape(), shape].iter().all(|array| array.element_type().is_float());
        if let Self::Dot(dims) = self
            && let Some(arithmetic) = dims.algorithm.arithmetic().filter(|_| is_of_floats)
        {
            return dot_by_parts(dims, arithmetic, [lhs, rhs], shape);
        }
        match shape.element_type() {
            ty if ty.is_complex() => self.sum_as::<Complex64>(lhs, rhs, shape),
            ty if ty.is_float() => self.sum_as::<f64>(lhs, rhs, shape),
            _ => self.sum_as::<Wrapping<i64>>(lhs, rhs, shape),
        }
    }

    fn sum_as<T: Number>(&self, lhs: &Literal, rhs: &Literal, shape: &ArrayShape) -> Literal {
        match self {
            Self::Dot(dims) => dot::<T>(dims, lhs, rhs, shape),
            Self::Convolution(dims) => convolution::<T>(dims, lhs, rhs, shape),
        }
    }
}

/// The elements, with the dimensions in the order of `groups`.
fn arranged<T: Number>(x: &Literal, groups: &[&[usize]]) -> Vec<T> {
    Grid::of(x.shape()).span(&groups.concat()).into_iter().map(|offset| T::from_scalar(Scalar::at(x, offset))).collect()
}

fn inner_product<T: Number>(total: T, a: &[T], b: &[T]) -> T {
    a.iter().zip(b).fold(total, |total, (&a, &b)| total + a * b)
}

fn dot<T: Number>(dims: &Dot, lhs: &Literal, rhs: &Literal, shape: &ArrayShape) -> Literal {
    let (lhs_free, rhs_free) = (dims.lhs_free(lhs.shape().rank()), dims.rhs_free(rhs.shape().rank()));
    let size = |x: &Literal, dims: &[usize]| dims.iter().map(|&dim| x.dims()[dim]).product::<usize>();
    let (m, n, k) = (size(lhs, &lhs_free), size(rhs, &rhs_free), size(lhs, &dims.lhs_contracting));
    let rows = arranged::<T>(lhs, &[&dims.lhs_batch, &lhs_free, &dims.lhs_contracting]);
    let columns = arranged::<T>(rhs, &[&dims.rhs_batch, &rhs_free, &dims.rhs_contracting]);
    tabulate(shape, |offset| {
        let (row, column) = (offset / n, offset / (m * n) * n + offset % n);
        let total = inner_product(T::default(), &rows[row * k..][..k], &columns[column * k..][..k]);
        total.into_scalar().encode(shape.element_type())
    })
}

/// A dot of real floats, by the algorithm that it names.
fn dot_by_parts(dims: &Dot, arithmetic: DotArithmetic, factors: [&Literal; 2], shape: &ArrayShape) -> Literal {
    let [lhs, rhs] = factors.map(|factor| {
        let elements = Vec::from_iter(f64::read(factor).into_iter().map(|x| parts_of(x, arithmetic)));
        let shape = ArrayShape::new(ElementType::F64, factor.dims());
        let part = |number: usize| f64::write(&shape, &Vec::from_iter(elements.iter().map(|parts| parts[number])));
        Vec::from_iter((0..arithmetic.parts).map(part))
    });
    let wide = ArrayShape::new(ElementType::F64, shape.dims());
    let mut totals = vec![0.0; shape.element_count()];
    for (i, lhs) in lhs.iter().enumerate() {
        for (j, rhs) in rhs.iter().enumerate().take(arithmetic.orders - i) {
            let terms = f64::read(&dot::<f64>(dims, lhs, rhs, &wide));
            // An infinite factor makes NaN of the small terms, and the leading one is then the answer.
            for (total, term) in totals.iter_mut().zip(terms).filter(|(_, term)| i + j == 0 || term.is_finite()) {
                *total += term;
            }
        }
    }
    f64::write(shape, &Vec::from_iter(totals.into_iter().map(|total| rounded(total, arithmetic.sum))))
}

fn rounded(x: f64, ty: ElementType) -> f64 {
    Scalar::decode(ty, Scalar::Real(x).encode(ty)).complex().re
}

/// The parts of a factor, largest first.
fn parts_of(factor: f64, arithmetic: DotArithmetic) -> Vec<f64> {
    let mut format: FloatFormat = arithmetic.factor.float_format().expect("factors are floats");
    let goes_through_f32 = arithmetic.parts > 1 || arithmetic.mantissa_bits < format.mantissa_bits;
    format.mantissa_bits = arithmetic.mantissa_bits;
    let mut rest = if goes_through_f32 { rounded(factor, ElementType::F32) } else { factor };
    let mut parts = Vec::new();
    for _ in 1..arithmetic.parts {
        let mask = u32::MAX << (f32::MANTISSA_DIGITS - 1 - arithmetic.mantissa_bits);
        let part = if rest.is_finite() { f32::from_bits((rest as f32).to_bits() & mask).into() } else { rest };
        parts.push(part);
        rest -= part;
    }
    parts.push(format.round(rest));
    parts
}

fn convolution<T: Number>(dims: &Convolution, input: &Literal, kernel: &Literal, shape: &ArrayShape) -> Literal {
    // With features last, each tap is an inner product of two runs of memory.
    let images = arranged::<T>(input, &[&[dims.input_batch], &dims.input_spatial, &[dims.input_feature]]);
    let filters =
        arranged::<T>(kernel, &[&[dims.kernel_output_feature], &dims.kernel_spatial, &[dims.kernel_input_feature]]);
    let depth = kernel.dims()[dims.kernel_input_feature];
    let (mut image_size, mut filter_size) = (input.dims()[dims.input_feature], depth);
    let mut axes = Vec::new();
    for (&window, &dim) in dims.window.iter().zip(&dims.input_spatial).rev() {
        let input_size = input.dims()[dim];
        axes.insert(0, Axis { window, input_size, input_stride: image_size, kernel_stride: filter_size });
        (image_size, filter_size) = (image_size * input_size, filter_size * window.size);
    }

    let result = Grid::of(shape);
    let (batches, features) = (result.dims[dims.output_batch], result.dims[dims.output_feature]);
    tabulate(shape, |offset| {
        let at = |dim| result.coordinate(offset, dim);
        let feature = at(dims.output_feature);
        let group = |count| feature / (features / count);
        let batch = group(dims.batch_group_count) * batches + at(dims.output_batch);
        let (image, filter) = (batch * image_size + group(dims.feature_group_count) * depth, feature * filter_size);
        let total = taps(&axes, |axis| at(dims.output_spatial[axis])).iter().fold(T::default(), |total, tap| {
            inner_product(total, &images[image + tap.input..][..depth], &filters[filter + tap.kernel..][..depth])
        });
        total.into_scalar().encode(shape.element_type())
    })
}
