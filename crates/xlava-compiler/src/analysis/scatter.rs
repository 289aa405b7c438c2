//! Where each update of a scatter goes.

use xlava_hlo::{Computation, Instruction, Scatter, other_dims};
use xlava_kernel::Index;

use super::{Point, count, dims, pick, place};

/// How the axes of a scatter's updates relate to those of its operands and indices.
pub(crate) struct ScatterWindows<'a> {
    pub scatter: &'a Scatter,
    /// The dimensions of the operands.
    pub whole: &'a [usize],
    /// The dimensions of the updates.
    pub space: &'a [usize],
    /// The updates' axes that pick an index vector, in the order that the indices have them.
    pub index_axes: Vec<usize>,
    /// Those of them that are no batch, and along which updates may therefore meet.
    pub serial_axes: Vec<usize>,
    /// The indices' axes that pick an index vector.
    vector_axes: Vec<usize>,
    indices_rank: usize,
    /// For each axis of the operands, that of the updates which runs along it.
    along: Vec<Option<usize>>,
}

impl<'a> ScatterWindows<'a> {
    pub(crate) fn new(scatter: &'a Scatter, whole: &'a [usize], indices_rank: usize, space: &'a [usize]) -> Self {
        let index_axes = other_dims(space.len(), &[&scatter.update_window_dims]);
        let vector_axes = other_dims(indices_rank, &[&[scatter.index_vector_dim]]);
        let of_indices = |&axis: &usize| index_axes[axis - usize::from(axis > scatter.index_vector_dim)];
        let batch_axes: Vec<_> = scatter.scatter_indices_batching_dims.iter().map(of_indices).collect();
        let spanned = other_dims(whole.len(), &[&scatter.inserted_window_dims, &scatter.input_batching_dims]);
        let mut along = vec![None; whole.len()];
        let pairs =
            spanned.iter().zip(&scatter.update_window_dims).chain(scatter.input_batching_dims.iter().zip(&batch_axes));
        pairs.for_each(|(&axis, &update_axis)| along[axis] = Some(update_axis));
        let serial_axes = other_dims(space.len(), &[&scatter.update_window_dims, &batch_axes]);
        ScatterWindows { scatter, whole, space, index_axes, serial_axes, vector_axes, indices_rank, along }
    }

    /// The windows of the scatter `it`.
    pub(crate) fn of(body: &'a Computation, it: &'a Instruction, scatter: &'a Scatter) -> Self {
        let rest = &it.operands[it.operands.len() / 2..];
        let (indices, updates) = (&body[rest[0]], &body[rest[1]]);
        Self::new(scatter, dims(&it.shape), indices.array().rank(), dims(&updates.shape))
    }

    /// How many windows there are in a batch.
    pub(crate) fn steps(&self) -> usize {
        count(&pick(self.space, &self.serial_axes))
    }

    /// How many places a window can have.
    pub(crate) fn places(&self) -> usize {
        self.scatter.scatter_dims_to_operand_dims.iter().map(|&axis| self.room(axis) + 1).product()
    }

    /// How many elements a window has.
    pub(crate) fn size(&self) -> usize {
        count(&pick(self.space, &self.scatter.update_window_dims))
    }

    /// Whether neighbours along the updates' last axis go to neighbours in the operands.
    pub(crate) fn rows_are_contiguous(&self) -> bool {
        let Some(last) = self.whole.len().checked_sub(1) else { return false };
        let Some(along) = self.update_axis(last) else { return false };
        let is_indexed = self.scatter.scatter_dims_to_operand_dims.contains(&last);
        !is_indexed && along + 1 == self.space.len() && self.scatter.update_window_dims.contains(&along)
    }

    /// The axis of the updates that runs along `axis` of the operands.
    pub(crate) fn update_axis(&self, axis: usize) -> Option<usize> {
        self.along[axis]
    }

    /// The last start along `axis` of the operands at which a window fits. One that does not is dropped whole.
    pub(crate) fn room(&self, axis: usize) -> usize {
        self.whole[axis] - self.along[axis].map_or(1, |along| self.space[along])
    }

    /// Where the indices hold a component of the start of the update at `at`.
    pub(crate) fn start_point(&self, at: &[Index], component: usize) -> Point {
        let mut point = place(self.indices_rank, &[(&self.vector_axes, &pick(at, &self.index_axes))]);
        if let Some(index) = point.get_mut(self.scatter.index_vector_dim) {
            *index = Index::from(component);
        }
        point
    }

    /// The row-major position in the operands of the update at `at`.
    pub(crate) fn destination(&self, at: &[Index], starts: &[Index]) -> Index {
        let mut point = place(self.whole.len(), &[(&self.scatter.scatter_dims_to_operand_dims, starts)]);
        for (index, along) in point.iter_mut().zip(&self.along) {
            *index = along.map_or_else(|| index.clone(), |along| &*index + &at[along]);
        }
        Index::linearize(&point, self.whole)
    }
}
