//! A fusion seen as a GEMM: whatever feeds a dot or a convolution, the product itself, and an epilogue on each result.

use xlava_hlo::Computation;
use xlava_kernel::Index;
use xlava_shape::ElementType;

use super::{Contraction, Epilogue, Method, Point, Read, Reduction, Side, Trace, Unknowns, count, dims};

/// A batch of M × K by K × N products. The operands are in the order that makes N run along the result's memory.
pub(crate) struct Gemm<'a> {
    body: &'a Computation,
    /// The dot or convolution.
    pub reduction: Reduction<'a>,
    pub epilogue: Epilogue<'a>,
    /// The hero's operand that has the rows.
    pub rows_from: Side,
    pub accumulator: ElementType,
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// An axis of a [`Matrix`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Axis {
    /// M on the left, and N on the right.
    Free,
    /// The one that is summed over.
    K,
}

impl Axis {
    pub(crate) fn other(self) -> Axis {
        if self == Axis::Free { Axis::K } else { Axis::Free }
    }
}

/// One operand of one product of a batch.
pub(crate) struct Matrix<'a> {
    body: &'a Computation,
    pub free: usize,
    pub k: usize,
    read: Box<ReadFactor<'a>>,
}

type ReadFactor<'a> = dyn Fn(&Index, &Index) -> Read + 'a;

/// How the largest array behind a [`Matrix`] lies in memory.
#[derive(Clone, Copy)]
pub(crate) struct Storage {
    /// The axis along which its elements are closest.
    pub contiguous: Axis,
    pub element_bytes: usize,
}

impl<'a> Matrix<'a> {
    pub(crate) fn new(
        body: &'a Computation,
        free: usize,
        k: usize,
        read: impl Fn(&Index, &Index) -> Read + 'a,
    ) -> Self {
        Matrix { body, free, k, read: Box::new(read) }
    }

    /// The factor at a position; zero where its conditions fail.
    pub(crate) fn read(&self, free: &Index, k: &Index) -> Read {
        (self.read)(free, k)
    }

    pub(crate) fn element_type(&self) -> ElementType {
        let operand = self.read(&0.into(), &0.into()).operand;
        self.body[operand].array().element_type()
    }

    pub(crate) fn storage(&self) -> Storage {
        let at = Unknowns::any_point(&[self.free, self.k]);
        let read = self.read(&at[0], &at[1]);
        let trace = Trace::new(self.body, [(read.operand, read.at)]);
        let Some((parameter, position)) = trace.largest_load(self.body) else {
            return Storage { contiguous: Axis::K, element_bytes: self.element_type().byte_size() };
        };
        let runs_along_k =
            self.free == 1 || Trace::stride(&position, 1, self.k) < Trace::stride(&position, 0, self.free);
        Storage {
            contiguous: if runs_along_k { Axis::K } else { Axis::Free },
            element_bytes: self.body[parameter].array().element_type().byte_size(),
        }
    }
}

impl<'a> Gemm<'a> {
    /// The product whose results each go into one element of the root, if nothing else in `body` is reduced together.
    pub(crate) fn find(body: &'a Computation) -> Option<Self> {
        let trace = Trace::of_root(body);
        let needed = body.iter().filter(|(id, _)| !trace.points(*id).is_empty());
        let reductions = needed.filter_map(|(id, it)| Some((id, Reduction::of(body, it)?)));
        let mut heroes = reductions.filter(|(_, reduction)| reduction.method() != Method::Inline);
        let (Some((hero, reduction)), None) = (heroes.next(), heroes.next()) else { return None };
        if trace.points(hero).len() != 1 {
            return None;
        }
        Gemm::new(body, reduction, Epilogue::of(body, hero)?)
    }

    fn new(body: &'a Computation, reduction: Reduction<'a>, epilogue: Epilogue<'a>) -> Option<Self> {
        let Contraction { batch, rows, columns, depth, .. } = reduction.contraction.as_ref()?;
        let [batch, m, n, k] = [batch, rows, columns, depth].map(|dims| count(dims));
        let accumulator = reduction.accumulator_type(body);
        let gemm = Gemm { body, reduction, epilogue, rows_from: Side::Lhs, accumulator, batch, m, n, k };

        let at = Unknowns::any_point(&[m, n]);
        let destination = gemm.epilogue.destination(gemm.point(&0.into(), &at[0], &at[1]));
        let position = Index::linearize(&destination, dims(body.result_shape()));
        let is_transposed = Trace::stride(&position, 0, m) < Trace::stride(&position, 1, n);
        Some(if is_transposed { gemm.transposed() } else { gemm })
    }

    /// The same product with its operands exchanged.
    pub(crate) fn transposed(self) -> Self {
        Gemm { rows_from: self.rows_from.other(), m: self.n, n: self.m, ..self }
    }

    fn contraction(&self) -> &Contraction<'a> {
        self.reduction.contraction.as_ref().expect("a GEMM is a contraction")
    }

    /// The M × K operand.
    pub(crate) fn lhs(&self, batch: &Index) -> Matrix<'_> {
        self.operand(self.rows_from, batch)
    }

    /// The N × K operand.
    pub(crate) fn rhs(&self, batch: &Index) -> Matrix<'_> {
        self.operand(self.rows_from.other(), batch)
    }

    fn operand(&self, side: Side, batch: &Index) -> Matrix<'_> {
        let contraction = self.contraction();
        let batch = batch.delinearize(&contraction.batch);
        Matrix::new(self.body, count(contraction.free(side)), self.k, move |free, k| {
            let free = free.delinearize(contraction.free(side));
            contraction.read(side, &batch, &free, &k.delinearize(&contraction.depth))
        })
    }

    /// The point of a result in the dot or convolution.
    pub(crate) fn point(&self, batch: &Index, row: &Index, column: &Index) -> Point {
        let contraction = self.contraction();
        let (of_lhs, of_rhs) = if self.rows_from == Side::Lhs { (row, column) } else { (column, row) };
        contraction.join(
            &batch.delinearize(&contraction.batch),
            &of_lhs.delinearize(&contraction.rows),
            &of_rhs.delinearize(&contraction.columns),
        )
    }
}
