//! The ops that combine elements: over windows, along dimensions or at indices.

use xlava_hlo::{ComputationId, Convolution, Op, Scatter, Value, WindowDim};

use super::closures::{Closure, Convention};
use super::{Site, Values, array, unpack};
use crate::error::{Result, ensure, invalid};

/// A window as StableHLO lists it. An empty list means the default for every dimension.
#[derive(Default)]
pub(super) struct Window {
    pub(super) sizes: Vec<usize>,
    pub(super) strides: Vec<usize>,
    /// Low and high, for each dimension in turn.
    pub(super) padding: Vec<i64>,
    pub(super) base_dilations: Vec<usize>,
    pub(super) window_dilations: Vec<usize>,
    pub(super) reversals: Vec<u8>,
}

impl Window {
    pub(super) fn dims(&self) -> Result<Vec<WindowDim>> {
        let rank = self.sizes.len();
        let lengths =
            [self.strides.len(), self.base_dilations.len(), self.window_dilations.len(), self.reversals.len()];
        let fits =
            lengths.iter().all(|length| [0, rank].contains(length)) && [0, 2 * rank].contains(&self.padding.len());
        ensure!(fits, "the window has {rank} dimensions, but not all its lists do");
        let factor = |list: &[usize], dim: usize| list.get(dim).copied().unwrap_or(1);
        let padding = |position: usize| self.padding.get(position).copied().unwrap_or(0);
        let dim = |dim: usize| WindowDim {
            size: self.sizes[dim],
            stride: factor(&self.strides, dim),
            padding_low: padding(2 * dim),
            padding_high: padding(2 * dim + 1),
            base_dilation: factor(&self.base_dilations, dim),
            window_dilation: factor(&self.window_dilations, dim),
            reversed: self.reversals.get(dim).is_some_and(|&reversed| reversed != 0),
        };
        Ok((0..rank).map(dim).collect())
    }
}

impl<'b> Site<'_, 'b, '_> {
    pub(super) fn convolution(self) -> Result<Value<'b>> {
        let it = self.attributes();
        let (input, kernel, padding) = if &*self.operation.name == "dynamic_conv" {
            let [input, kernel, padding] = self.operands()?;
            (input, kernel, self.known_integers(padding)?)
        } else {
            let [input, kernel] = self.operands()?;
            (input, kernel, it.integers("padding")?)
        };
        let (taps, kernel_spatial) = (array(kernel)?, it.integers::<usize>("kernel_spatial_dimensions")?);
        let sizes: Option<Vec<_>> = kernel_spatial.iter().map(|&dim| taps.dims().get(dim).copied()).collect();
        let sizes = sizes.ok_or_else(|| invalid(format_args!("{taps} lacks the dimensions {kernel_spatial:?}")))?;
        // HLO has no empty window.
        if sizes.contains(&0) {
            return self.zeros();
        }
        let window = Window {
            sizes,
            strides: it.integers("window_strides")?,
            padding,
            base_dilations: it.integers("lhs_dilation")?,
            window_dilations: it.integers("rhs_dilation")?,
            reversals: it.integers("window_reversal")?,
        };
        let convolution = Convolution {
            input_batch: it.integer_or("input_batch_dimension", 0)?,
            input_feature: it.integer_or("input_feature_dimension", 0)?,
            input_spatial: it.integers("input_spatial_dimensions")?,
            kernel_input_feature: it.integer_or("kernel_input_feature_dimension", 0)?,
            kernel_output_feature: it.integer_or("kernel_output_feature_dimension", 0)?,
            kernel_spatial,
            output_batch: it.integer_or("output_batch_dimension", 0)?,
            output_feature: it.integer_or("output_feature_dimension", 0)?,
            output_spatial: it.integers("output_spatial_dimensions")?,
            feature_group_count: it.integer_or("feature_group_count", 1)?,
            batch_group_count: it.integer_or("batch_group_count", 1)?,
            precision: self.precision()?,
            ..Convolution::new(window.dims()?)
        };
        self.product(Op::Convolution(Box::new(convolution)), &[input, kernel])
    }

    /// Converts lists of operands, one for each result, to the results' element types: a reducer may be wider.
    pub(super) fn promoted(self, operands: &[Value<'b>]) -> Result<Values<'b>> {
        let count = self.operation.results.len().max(1);
        let promote = |(position, &x)| self.convert(x, self.result(position % count)?.element_type()?);
        operands.iter().enumerate().map(promote).collect()
    }

    /// Appends an op that gives all the results.
    pub(super) fn variadic(self, op: Op, operands: &[Value<'b>]) -> Result<Values<'b>> {
        self.b.set_metadata(self.operation.location.clone());
        Ok(unpack(self.op(op, operands)?, self.operation.results.len()))
    }

    pub(super) fn body(self) -> Result<ComputationId> {
        self.scalar_function(self.region(0)?)
    }

    /// Appends an op in which the closure's values ride along, and gives the op's own results.
    fn carrying(self, op: Op, operands: &[Value<'b>], closure: &Closure<'b>) -> Result<Values<'b>> {
        self.b.set_metadata(self.operation.location.clone());
        let riders = closure.captured.len();
        let mut results = unpack(self.op(op, operands)?, self.operation.results.len() + riders);
        results.truncate(results.len().saturating_sub(riders));
        Ok(results)
    }

    /// A reduction's arrays and then its initial values, each list with the reducer's captured values.
    fn reduced(self, reducer: &Closure<'b>) -> Result<Values<'b>> {
        let operands = self.promoted(self.x)?;
        let (arrays, inits) = operands.split_at(operands.len() / 2);
        Ok([&reducer.beside(arrays)?, inits, &reducer.captured].concat())
    }

    pub(super) fn reduce(self) -> Result<Values<'b>> {
        let reducer = self.closure(self.region(0)?, Convention::Reducer)?;
        let op = Op::Reduce { dimensions: self.attributes().integers("dimensions")?, reducer: reducer.function };
        self.carrying(op, &self.reduced(&reducer)?, &reducer)
    }

    fn pooling_window(self) -> Result<Vec<WindowDim>> {
        let it = self.attributes();
        let mut sizes = it.integers("window_dimensions")?;
        if let ([], [x, ..]) = (&sizes[..], self.x) {
            sizes = vec![1; array(*x)?.rank()];
        }
        let window = Window {
            sizes,
            strides: it.integers("window_strides")?,
            padding: it.integers("padding")?,
            base_dilations: it.integers("base_dilations")?,
            window_dilations: it.integers("window_dilations")?,
            ..Window::default()
        };
        window.dims()
    }

    pub(super) fn reduce_window(self) -> Result<Values<'b>> {
        let reducer = self.closure(self.region(0)?, Convention::Reducer)?;
        let op = Op::ReduceWindow { window: self.pooling_window()?, reducer: reducer.function };
        self.carrying(op, &self.reduced(&reducer)?, &reducer)
    }

    pub(super) fn select_and_scatter(self) -> Result<Values<'b>> {
        let (mut select, scatter) = (self.body()?, self.scalar_function(self.region(1)?)?);
        let (narrow, wide) = (array(self.operands::<3>()?[0])?.element_type(), self.result_element()?);
        if narrow != wide {
            let call = Op::Call(select);
            select = self.b.scalar_function(wide, |p, q| p.builder().op(call, &[p.convert(narrow), q.convert(narrow)]));
        }
        self.variadic(Op::SelectAndScatter { window: self.pooling_window()?, select, scatter }, &self.promoted(self.x)?)
    }

    pub(super) fn scatter(self) -> Result<Values<'b>> {
        let combiner = self.closure(self.region(0)?, Convention::Reducer)?;
        let (it, count) = (self.attributes(), self.x.len() / 2);
        ensure!(self.x.len() % 2 == 1, "expected operands, indices, and one update for each operand");
        let dims = Box::new(Scatter {
            update_window_dims: it.integers("update_window_dims")?,
            inserted_window_dims: it.integers("inserted_window_dims")?,
            scatter_dims_to_operand_dims: it.integers("scatter_dims_to_operand_dims")?,
            input_batching_dims: it.integers("input_batching_dims")?,
            scatter_indices_batching_dims: it.integers("scatter_indices_batching_dims")?,
            index_vector_dim: it.integer_or("index_vector_dim", 0)?,
            indices_are_sorted: it.flag("indices_are_sorted")?,
            unique_indices: it.flag("unique_indices")?,
            ..Scatter::default()
        });
        let arrays = combiner.beside(&self.promoted(&self.x[..count])?)?;
        let updates = combiner.beside(&self.promoted(&self.x[count + 1..])?)?;
        let op = Op::Scatter { dims, combiner: combiner.function };
        self.carrying(op, &[arrays, vec![self.x[count]], updates].concat(), &combiner)
    }

    pub(super) fn sort(self) -> Result<Values<'b>> {
        let (comparator, it) = (self.closure(self.region(0)?, Convention::Comparator)?, self.attributes());
        let rank = self.x.first().map_or(Ok(0), |&x| array(x).map(|x| x.rank()))?;
        let dimension: isize = it.integer_or("dimension", -1)?;
        let dimension = usize::try_from(dimension).unwrap_or(rank.wrapping_add_signed(dimension));
        let op = Op::Sort { dimension, comparator: comparator.function, is_stable: it.flag("is_stable")? };
        self.carrying(op, &comparator.beside(self.x)?, &comparator)
    }

    pub(super) fn map(self) -> Result<Values<'b>> {
        let closure = self.closure(self.region(0)?, Convention::Map)?;
        self.variadic(Op::Map(closure.function), &closure.beside(self.x)?)
    }
}
