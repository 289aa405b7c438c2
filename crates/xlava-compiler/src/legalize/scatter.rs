//! Chooses how the updates of a scatter that meet are kept in order.
//!
//! Afterwards a scatter's two promises are the compiler's own, and pick its kernel. With `unique_indices` nothing meets.
//! With `indices_are_sorted`, windows either coincide or are apart, and those that coincide are neighbours. With neither,
//! the updates are integers that atomics can apply, or the indices are few enough for an invocation to walk them all.

mod copies;
mod long_runs;

use xlava_hlo::{BinaryOp, Builder, ComputationId, Op, Scatter, Value, other_dims};
use xlava_shape::{ElementType, Shape};
use xlava_target::Target;

use super::arrange::{pad_along, permute, position_type, regroup, take_along};
use super::scan::scan;
use super::sort::sort_keys;
use crate::analysis::{ScatterWindows, adds_floats, count, operator, pick};
use crate::schedule::scatter::{Collisions, MANY_INDICES, lane_copies, most_steps, sums_long_runs_apart};

/// Narrow integers are widened for atomics, unless the array is more than this many times as large as the updates.
const WORTH_WIDENING: usize = 16;

pub(super) fn rewrite<'b>(
    target: &Target,
    dims: &Scatter,
    combiner: ComputationId,
    operands: &[Value<'b>],
) -> Option<Vec<Value<'b>>> {
    let (arrays, rest) = operands.split_at(operands.len() / 2);
    let (b, indices, updates) = (rest[0].builder(), rest[0], &rest[1..]);
    if arrays[0].array().is_empty() || updates[0].array().is_empty() {
        return Some(arrays.to_vec());
    }
    let (whole, space) = (arrays[0].dims(), updates[0].dims());
    let windows = ScatterWindows::new(dims, &whole, indices.rank(), &space);
    let unique_indices = dims.unique_indices || windows.steps() == 1;
    let own = Scatter { unique_indices, indices_are_sorted: false, ..dims.clone() };
    let collisions = Collisions::choose(target, &windows, &b.module()[combiner]);
    let exact = operator(&b.module()[combiner]).filter(|&op| is_exact(op, arrays[0].element_type()));
    if let Some((op, copies)) = exact.zip(lane_copies(target, &windows))
        && !unique_indices
        && !dims.scatter_dims_to_operand_dims.is_empty()
    {
        return Some(vec![Keyed::new(&windows, indices, updates).in_copies(combiner, op, arrays[0], copies)]);
    }
    let is_narrow = arrays[0].element_type().bit_width() < 32;
    let needs_no_sort = match collisions {
        // Empty index vectors give nothing to sort by.
        _ if unique_indices || dims.scatter_dims_to_operand_dims.is_empty() => true,
        Collisions::Atomic(_) if is_narrow && count(&whole) <= WORTH_WIDENING * count(&space) => {
            let op = operator(&b.module()[combiner]).expect("an atomic applies one operator");
            let (narrow, is_signed) = (arrays[0].element_type(), arrays[0].element_type().is_signed());
            let [array, updates] =
                [arrays[0], updates[0]].map(|x| x.convert(if is_signed { ElementType::S32 } else { ElementType::U32 }));
            return Some(vec![array.scatter(indices, updates, own, |a, b| a.binary(op, b)).convert(narrow)]);
        }
        Collisions::Atomic(_) => !is_narrow,
        _ => collisions == Collisions::Walked,
    };
    if needs_no_sort {
        let changed = own != *dims;
        return changed.then(|| b.op(Op::Scatter { dims: Box::new(own), combiner }, operands).elements());
    }
    Some(Keyed::new(&windows, indices, updates).sorted(target).apply(target, combiner, arrays, most_steps(target)))
}

/// A scatter whose windows form a line in each batch, and have a single number for their place.
struct Keyed<'b> {
    dims: Scatter,
    /// How many places a window can have along each axis that is indexed.
    places: Vec<usize>,
    /// `[batch..., n]`: each window's place, in row-major order. It is one past the last for a window that is dropped.
    keys: Value<'b>,
    /// `[batch..., n]`: where each window is in `updates`.
    order: Value<'b>,
    /// `[batch..., n, window...]`, not yet sorted.
    updates: Vec<Value<'b>>,
}

impl<'b> Keyed<'b> {
    /// Windows that could overlap are cut into slices that cannot, each with a place of its own.
    fn new(windows: &ScatterWindows, indices: Value<'b>, updates: &[Value<'b>]) -> Self {
        let (b, old, space) = (indices.builder(), windows.scatter, updates[0].dims());
        let indexed = &old.scatter_dims_to_operand_dims;
        let cut: Vec<_> = indexed.iter().filter_map(|&axis| windows.update_axis(axis)).collect();
        let batch_axes = Vec::from_iter(old.input_batching_dims.iter().filter_map(|&axis| windows.update_axis(axis)));
        let outer = [&batch_axes[..], &windows.serial_axes, &cut].concat();
        let inner = other_dims(space.len(), &[&outer]);
        let (batch, grid) = (pick(&space, &batch_axes), pick(&space, &outer));
        let lines = [&batch[..], &[count(&grid) / count(&batch)]].concat();

        let places = pick(windows.whole, indexed);
        let ty = position_type(count(&places));
        let (mut key, mut fits) = (b.full(ty, &grid, 0), b.full(ElementType::Pred, &grid, 1));
        let in_grid = |axis: &usize| outer.iter().position(|other| other == axis).expect("the grid has these axes");
        let index_axes: Vec<_> = windows.index_axes.iter().map(in_grid).collect();
        for (component, &axis) in indexed.iter().enumerate() {
            let vector = old.index_vector_dim;
            let start =
                if vector < indices.rank() { indices.slice_in(vector, component..component + 1) } else { indices };
            let start = regroup(start, &pick(&space, &windows.index_axes));
            // As unsigned, a negative start is too large.
            let wide = if start.element_type().bit_width() > 32 || ty == ElementType::S64 { 64 } else { 32 };
            let start = start.convert(if wide == 64 { ElementType::U64 } else { ElementType::U32 });
            let start = start.broadcast(&grid, &index_axes);
            fits = fits & start.le(windows.room(axis));
            let offset = windows.update_axis(axis).map(|along| b.iota(ty, &grid, in_grid(&along)));
            key = key * places[component] + offset.into_iter().fold(start.convert(ty), |start, offset| start + offset);
        }
        let keys = regroup(fits.select(key, count(&places)), &lines);

        let (order, shape) = ([&outer[..], &inner].concat(), [lines.clone(), pick(&space, &inner)].concat());
        let mut inserted_window_dims = [&old.inserted_window_dims[..], indexed].concat();
        inserted_window_dims.sort_unstable();
        inserted_window_dims.dedup();
        let dims = Scatter {
            update_window_dims: (lines.len()..shape.len()).collect(),
            inserted_window_dims,
            scatter_indices_batching_dims: (0..batch.len()).collect(),
            index_vector_dim: lines.len(),
            indices_are_sorted: false,
            ..old.clone()
        };
        let updates = updates.iter().map(|&x| regroup(permute(x, &order), &shape)).collect();
        let order = b.iota(position_type(lines[batch.len()]), &lines, batch.len());
        Keyed { dims, places, keys, order, updates }
    }

    /// Puts the keys in order. Equal ones stay as they were.
    fn sorted(mut self, target: &Target) -> Self {
        let lines = self.keys.dims();
        let (batch, length) = lines.split_at(lines.len() - 1);
        let sorted = sort_keys(target, regroup(self.keys, &[count(batch), length[0]]), count(&self.places) + 1);
        self.dims.indices_are_sorted = true;
        Keyed { keys: regroup(sorted[0], &lines), order: regroup(sorted[1], &lines), ..self }
    }

    /// The keys must be sorted.
    fn apply(self, target: &Target, combiner: ComputationId, arrays: &[Value<'b>], most: usize) -> Vec<Value<'b>> {
        let (b, axis) = (self.keys.builder(), self.keys.rank() - 1);
        let length = self.keys.dims()[axis];
        if adds_floats(&b.module()[combiner]) && sums_long_runs_apart(target, length) {
            return vec![self.sum_long_runs_apart(target, combiner, arrays[0])];
        }
        let (overwrites, operator) = {
            let function = &b.module()[combiner];
            (function.parameters().get(1) == Some(&function.root()), operator(function))
        };
        // Wide windows keep the device busy even if a run is long.
        let is_narrow = self.updates[0].array().element_count() <= 8 * self.keys.array().element_count();
        let exact =
            operator.filter(|&op| is_exact(op, arrays[0].element_type()) && is_narrow && length >= MANY_INDICES);
        if length > most && !overwrites && exact.is_none() {
            return self.in_chunks(combiner, arrays, most);
        }
        let mut updates: Vec<_> = self.updates.iter().map(|&x| take_along(x, self.order)).collect();
        if let Some(op) = exact {
            updates = running_totals(target, self.keys, &updates, |a, b| vec![a[0].binary(op, b[0])]);
        }
        if overwrites || exact.is_some() {
            let keys = self.keys;
            return self.scatter_last_of_each_run(combiner, arrays, keys, &updates);
        }
        self.scatter(combiner, arrays, self.keys, &updates)
    }

    fn scatter_last_of_each_run(
        mut self,
        combiner: ComputationId,
        arrays: &[Value<'b>],
        keys: Value<'b>,
        updates: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        let axis = keys.rank() - 1;
        let next = pad_along(keys.slice_in(axis, 1..keys.dims()[axis]), axis, [0, 1], self.dropped());
        self.dims.unique_indices = true;
        self.scatter(combiner, arrays, keys.ne(next).select(keys, self.dropped()), updates)
    }

    fn dropped(&self) -> Value<'b> {
        self.keys.builder().scalar(self.keys.element_type(), count(&self.places))
    }

    fn scatter<'c>(
        &self,
        combiner: ComputationId,
        arrays: &[Value<'c>],
        keys: Value<'c>,
        updates: &[Value<'c>],
    ) -> Vec<Value<'c>> {
        let (b, vectors) = (keys.builder(), [keys.dims(), vec![1]].concat());
        let component = |at: usize| {
            let quotient = if at + 1 < self.places.len() { keys / count(&self.places[at + 1..]) } else { keys };
            if at > 0 { quotient % self.places[at] } else { quotient }.reshape(&vectors)
        };
        let components: Vec<_> = (0..self.places.len()).map(component).collect();
        let indices = if let [only] = components[..] { only } else { b.concatenate(&components, keys.rank()) };
        let op = Op::Scatter { dims: Box::new(self.dims.clone()), combiner };
        b.op(op, &[arrays, &[indices], updates].concat()).elements()
    }

    /// Applies `chunk` updates a dispatch, so that no run is longer than that.
    fn in_chunks(&self, combiner: ComputationId, arrays: &[Value<'b>], chunk: usize) -> Vec<Value<'b>> {
        let (b, mut sizes) = (self.keys.builder(), self.keys.dims());
        let (axis, ty) = (sizes.len() - 1, self.order.element_type());
        let length = std::mem::replace(&mut sizes[axis], chunk);
        let (trips, excess) = (length.div_ceil(chunk), [0, length.next_multiple_of(chunk) - length]);
        let keys = pad_along(self.keys, axis, excess, self.dropped());
        let order = pad_along(self.order, axis, excess, b.scalar(ty, 0));
        let state = b.tuple(&[&[b.scalar(ty, 0), keys, order], &self.updates[..], arrays].concat());
        let first_array = 3 + arrays.len();

        let condition = b.computation("more", [state.shape()], |_, state| state[0].get(0).lt(length));
        let body = b.computation("scatter_chunk", [state.shape()], |b: &Builder, state| {
            let state = state[0].elements();
            let starts = [vec![b.scalar(ty, 0); axis], vec![state[0]]].concat();
            let [keys, order] = [state[1], state[2]].map(|x| x.dynamic_slice(&starts, &sizes));
            let updates: Vec<_> = state[3..first_array].iter().map(|&x| take_along(x, order)).collect();
            let arrays = self.scatter(combiner, &state[first_array..], keys, &updates);
            b.tuple(&[&[state[0] + chunk], &state[1..first_array], &arrays[..]].concat())
        });
        let result = b.op(Op::While { condition, body, trip_count: Some(trips as u64) }, &[state]);
        (first_array..first_array + arrays.len()).map(|part| result.get(part)).collect()
    }
}

/// For each update, the total of its run so far. A total may have several parts, which `combine` joins.
fn running_totals<'b>(
    target: &Target,
    keys: Value<'b>,
    parts: &[Value<'b>],
    combine: impl for<'c> FnOnce(&[Value<'c>], &[Value<'c>]) -> Vec<Value<'c>>,
) -> Vec<Value<'b>> {
    let (b, axis) = (keys.builder(), keys.rank() - 1);
    let arrays = [&[keys.broadcast(parts[0].dims(), Vec::from_iter(0..=axis))], parts].concat();
    let scalars = Vec::from_iter(arrays.iter().chain(&arrays).map(|x| Shape::scalar(x.element_type())));
    // A negative key marks the neutral element.
    let reducer = b.computation("combine_run", scalars, |b, p| {
        let (before, after) = p.split_at(arrays.len());
        let (continues, is_neutral) = (before[0].eq(after[0]), after[0].lt(0));
        let mut total = after.to_vec();
        for (part, joined) in total[1..].iter_mut().zip(combine(&before[1..], &after[1..])) {
            *part = continues.select(joined, *part);
        }
        b.tuple(&Vec::from_iter(before.iter().zip(total).map(|(&old, new)| is_neutral.select(old, new))))
    });
    let mut inits = Vec::from_iter(arrays.iter().map(|x| b.scalar(x.element_type(), 0)));
    inits[0] = b.scalar(keys.element_type(), -1);
    scan(target, reducer, (&arrays, &inits), axis, false).split_off(1)
}

/// Whether `op` gives the same bits however its terms are grouped.
fn is_exact(op: BinaryOp, ty: ElementType) -> bool {
    match op {
        BinaryOp::Add | BinaryOp::Multiply => ty.is_integer(),
        BinaryOp::Maximum | BinaryOp::Minimum => !ty.is_complex(),
        _ => matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor),
    }
}
