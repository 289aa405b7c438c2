//! Gather and scatter, as the StableHLO specification defines them.

use std::collections::HashMap;

use num_complex::Complex64;
use xlava_hlo::{BinaryOp, Gather, Scatter, other_dims};
use xlava_shape::{ArrayShape, Literal};

use crate::Result;
use crate::callee::Callee;
use crate::index::{Grid, position, tabulate};
use crate::movement::{clamp_start, index_at};
use crate::scalar::Scalar;

/// A float sum of more updates than this is rounded once, as a reduction is. A shorter one is rounded after each.
const LONGEST_PLAIN_SUM: usize = 256;

/// What the two ops share: an array of windows (gather's result, scatter's updates), and where each lies in the operand.
struct Windows<'a> {
    windows: Grid,
    indices: &'a Literal,
    index_grid: Grid,
    index_vector_dim: usize,
    /// For each dimension of the indices, that of the windows which runs along it.
    index_dims: Vec<Option<usize>>,
    /// For each dimension of the operand, the component of an index vector that starts it.
    components: Vec<Option<usize>>,
    /// For each dimension of the operand, that of the windows which runs along it.
    operand_dims: Vec<Option<usize>>,
}

impl<'a> Windows<'a> {
    /// Scatter's attributes serve for both: gather's are the same under other names.
    fn new(dims: &Scatter, operand_rank: usize, indices: &'a Literal, windows: &ArrayShape) -> Self {
        let mut outer = other_dims(windows.rank(), &[&dims.update_window_dims]).into_iter();
        let index_dims =
            (0..indices.shape().rank()).map(|dim| if dim == dims.index_vector_dim { None } else { outer.next() });
        let index_dims: Vec<_> = index_dims.collect();
        let spanned = other_dims(operand_rank, &[&dims.inserted_window_dims, &dims.input_batching_dims]);
        let operand_dim = |dim| match position(&dims.input_batching_dims, dim) {
            Some(batch) => index_dims[dims.scatter_indices_batching_dims[batch]],
            None => position(&spanned, dim).map(|inner| dims.update_window_dims[inner]),
        };
        Self {
            windows: Grid::of(windows),
            indices,
            index_grid: Grid::of(indices.shape()),
            index_vector_dim: dims.index_vector_dim,
            components: (0..operand_rank).map(|dim| position(&dims.scatter_dims_to_operand_dims, dim)).collect(),
            operand_dims: (0..operand_rank).map(operand_dim).collect(),
            index_dims,
        }
    }

    /// Where the window that holds the element at `offset` starts in the operand's `dim`.
    fn start(&self, offset: usize, dim: usize) -> i128 {
        let Some(component) = self.components[dim] else { return 0 };
        let coordinate =
            |dim| if dim == self.index_vector_dim { component } else { self.along(offset, self.index_dims[dim]) };
        index_at(self.indices, self.index_grid.offset(coordinate))
    }

    /// How far that element is from the start.
    fn distance(&self, offset: usize, dim: usize) -> usize {
        self.along(offset, self.operand_dims[dim])
    }

    fn along(&self, offset: usize, dim: Option<usize>) -> usize {
        dim.map_or(0, |dim| self.windows.coordinate(offset, dim))
    }
}

pub(crate) fn gather(dims: &Gather, x: &Literal, indices: &Literal, shape: &ArrayShape) -> Literal {
    let renamed = Scatter {
        update_window_dims: dims.offset_dims.clone(),
        inserted_window_dims: dims.collapsed_slice_dims.clone(),
        scatter_dims_to_operand_dims: dims.start_index_map.clone(),
        input_batching_dims: dims.operand_batching_dims.clone(),
        scatter_indices_batching_dims: dims.start_indices_batching_dims.clone(),
        index_vector_dim: dims.index_vector_dim,
        ..Scatter::default()
    };
    let (windows, from) = (Windows::new(&renamed, x.shape().rank(), indices, shape), Grid::of(x.shape()));
    tabulate(shape, |offset| {
        let source = from.checked_offset(|dim| {
            let start = clamp_start(windows.start(offset, dim), dims.slice_sizes[dim], from.dims[dim]);
            Some((start + windows.distance(offset, dim)) as i128)
        });
        // Only a collapsed slice of size zero can point outside.
        source.map_or(0, |source| x.bits(source))
    })
}

/// Windows apply in the order of their indices. As in XLA, one that is partly outside the operand is dropped whole.
pub(crate) fn scatter(dims: &Scatter, combiner: &Callee, mut operands: Vec<Literal>) -> Result<Vec<Literal>> {
    let rest = operands.split_off(operands.len() / 2);
    let (indices, updates) = (&rest[0], &rest[1..]);
    let to = Grid::of(operands[0].shape());
    let windows = Windows::new(dims, to.dims.len(), indices, updates[0].shape());
    let inner = windows.windows.span(&dims.update_window_dims);
    let Some(last) = inner.last() else { return Ok(operands) };
    let target =
        |offset| to.checked_offset(|dim| Some(windows.start(offset, dim) + windows.distance(offset, dim) as i128));
    let mut call = combiner.caller();
    let ty = operands[0].element_type();
    let adds_floats = combiner.single_op() == Some(BinaryOp::Add) && ty.real_type().is_float();
    // For each element that has been updated, how often, and its sum in f64.
    let mut sums = HashMap::<usize, (usize, Complex64)>::new();
    for first in windows.windows.span(&other_dims(updates[0].shape().rank(), &[&dims.update_window_dims])) {
        let (Some(corner), Some(_)) = (target(first), target(first + last)) else { continue };
        for &step in &inner {
            let (source, target) = (first + step, corner + to.offset(|dim| windows.distance(step, dim)));
            if adds_floats {
                let (count, sum) = sums.entry(target).or_insert((0, Scalar::at(&operands[0], target).complex()));
                *count += 1;
                *sum += Scalar::at(&updates[0], source).complex();
            }
            let current = operands.iter().map(|operand| operand.bits(target));
            let combined = call.call(current.chain(updates.iter().map(|update| update.bits(source))))?;
            operands.iter_mut().zip(combined).for_each(|(operand, &bits)| operand.set_bits(target, bits));
        }
    }
    for (target, (_, sum)) in sums.into_iter().filter(|(_, (count, _))| *count > LONGEST_PLAIN_SUM) {
        operands[0].set_bits(target, Scalar::Complex(sum).encode(ty));
    }
    Ok(operands)
}
