//! Indexing maps: which elements of its operands each element of a result is made from.
//!
//! Fusion follows these maps with symbolic indices to price a kernel, and the emitters follow them with real ones
//! to write it, so the two cannot disagree.

use xlava_hlo::{Computation, Gather, Instruction, InstructionId, Op, PadDim, other_dims};
use xlava_kernel::Index;
use xlava_shape::Shape;

/// A position in an array: one index for each dimension.
pub(crate) type Point = Vec<Index>;

/// Reads an integer operand at a point, clamped between zero and a maximum.
pub(crate) type ReadStart<'a> = dyn FnMut(InstructionId, Point, usize) -> Index + 'a;

/// One element of an operand, or padding in its place.
pub(crate) struct Read {
    pub operand: InstructionId,
    /// Always within the operand.
    pub at: Point,
    /// The element counts only where each of these indices lies below its extent and not below zero.
    pub conditions: Vec<(Index, usize)>,
}

impl Read {
    pub(crate) fn new(operand: InstructionId, at: Point) -> Read {
        Read { operand, at, conditions: Vec::new() }
    }

    /// The index of the element at `position`, along a dimension whose `extent` elements stand `spacing` apart.
    pub(super) fn padded(&mut self, position: Index, spacing: usize, extent: usize) -> Index {
        let index = &position / spacing;
        self.conditions.extend([(position % spacing, 1), (index.clone(), extent)]);
        index.within(extent)
    }
}

/// The dimensions of a result, which all its arrays share.
pub(crate) fn dims(shape: &Shape) -> &[usize] {
    shape.arrays().next().map_or(&[], |array| array.dims())
}

/// How many elements an array of these dimensions has.
pub(crate) fn count(dims: &[usize]) -> usize {
    dims.iter().product()
}

/// The entries of `all` at `positions`.
pub(crate) fn pick<T: Clone>(all: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| all[position].clone()).collect()
}

/// The point that has the given indices along the given axes, and zero along the others.
pub(crate) fn place(rank: usize, parts: &[(&[usize], &[Index])]) -> Point {
    let mut point = vec![Index::from(0); rank];
    for (&axis, index) in parts.iter().flat_map(|(axes, indices)| axes.iter().zip(*indices)) {
        point[axis] = index.clone();
    }
    point
}

/// The element that `it` moves to `at`, if all that it does is to move elements of its first operand.
pub(crate) fn moved(body: &Computation, it: &Instruction, at: &[Index], start: &mut ReadStart) -> Option<Read> {
    let &operand = it.operands.first()?;
    let from = dims(&body[operand].shape);
    let mut read = Read::new(operand, Vec::new());
    let each = at.iter().enumerate();
    read.at = match &it.op {
        Op::Broadcast { dimensions } => pick(at, dimensions),
        Op::Reshape => reshape(at, dims(&it.shape), from),
        Op::Transpose { permutation } => place(at.len(), &[(permutation, at)]),
        Op::Reverse { dimensions } => {
            let flip =
                |(axis, i)| if dimensions.contains(&axis) { Index::from(from[axis]) - 1 - i } else { Index::from(i) };
            each.map(flip).collect()
        }
        Op::Slice(slices) => at.iter().zip(slices).map(|(i, slice)| i * slice.stride + slice.start).collect(),
        Op::DynamicSlice { sizes } => {
            each.map(|(axis, i)| i + start(it.operands[1 + axis], Vec::new(), from[axis] - sizes[axis])).collect()
        }
        Op::Pad(padding) => {
            let unpad = |(axis, i): (usize, &Index)| {
                let PadDim { low, interior, .. } = padding[axis];
                read.padded(i - low, interior + 1, from[axis])
            };
            each.map(unpad).collect()
        }
        Op::Gather(gather) => gathered(gather, from, it.operands[1], body[it.operands[1]].array().rank(), at, start),
        _ => return None,
    };
    Some(read)
}

/// Maps each run of dimensions on its own, which keeps the others' indices simple whatever their form.
pub(crate) fn reshape(at: &[Index], from: &[usize], to: &[usize]) -> Point {
    if count(from) == 0 {
        return place(to.len(), &[]);
    }
    let (mut point, mut first, mut size) = (Vec::new(), 0, 1);
    for end in 1..=from.len() {
        size *= from[end - 1];
        let rest = &to[point.len()..];
        if let Some(length) = (0..=rest.len()).find(|&length| count(&rest[..length]) == size) {
            point.extend(Index::linearize(&at[first..end], &from[first..end]).delinearize(&rest[..length]));
            (first, size) = (end, 1);
        }
    }
    point.resize(to.len(), Index::from(0));
    point
}

fn gathered(
    gather: &Gather,
    from: &[usize],
    indices: InstructionId,
    indices_rank: usize,
    at: &[Index],
    start: &mut ReadStart,
) -> Point {
    let batch = pick(at, &other_dims(at.len(), &[&gather.offset_dims]));
    let mut vector = place(indices_rank, &[(&other_dims(indices_rank, &[&[gather.index_vector_dim]]), &batch)]);
    let window_axes = other_dims(from.len(), &[&gather.collapsed_slice_dims, &gather.operand_batching_dims]);
    let (window, batching) = (pick(at, &gather.offset_dims), pick(&vector, &gather.start_indices_batching_dims));
    let mut point = place(from.len(), &[(&window_axes, &window), (&gather.operand_batching_dims, &batching)]);
    for (component, &axis) in gather.start_index_map.iter().enumerate() {
        if let Some(index) = vector.get_mut(gather.index_vector_dim) {
            *index = Index::from(component);
        }
        point[axis] = &point[axis] + start(indices, vector.clone(), from[axis] - gather.slice_sizes[axis]);
    }
    point
}

/// Where the update of a dynamic-update-slice begins.
pub(crate) fn update_origin(body: &Computation, it: &Instruction, start: &mut ReadStart) -> Point {
    let room = dims(&it.shape).iter().zip(dims(&body[it.operands[1]].shape)).map(|(whole, part)| whole - part);
    it.operands[2..].iter().zip(room).map(|(&operand, room)| start(operand, Vec::new(), room)).collect()
}

/// The element of its update that a dynamic-update-slice puts at `at`.
pub(crate) fn updated(body: &Computation, it: &Instruction, at: &[Index], start: &mut ReadStart) -> Read {
    let mut read = Read::new(it.operands[1], Vec::new());
    let offsets = at.iter().zip(update_origin(body, it, start)).map(|(i, origin)| i - origin);
    read.at = offsets.zip(dims(&body[read.operand].shape)).map(|(i, &extent)| read.padded(i, 1, extent)).collect();
    read
}

/// What a concatenate would read for `at` from each operand, and the index at which that operand ends.
pub(crate) fn joined(body: &Computation, it: &Instruction, axis: usize, at: &[Index]) -> Vec<(Read, usize)> {
    let (mut pieces, mut end) = (Vec::new(), 0);
    for &operand in &it.operands {
        let (begin, extent) = (end, body[operand].array().dims()[axis]);
        end += extent;
        if extent > 0 {
            let mut at = at.to_vec();
            at[axis] = (&at[axis] - begin).within(extent);
            pieces.push((Read::new(operand, at), end));
        }
    }
    pieces
}

/// The elements whose bits a bitcast-convert reads for `at`, lowest first.
pub(crate) fn reinterpreted(body: &Computation, it: &Instruction, at: &[Index]) -> Vec<Point> {
    let from = dims(&body[it.operands[0]].shape);
    match from.get(at.len()) {
        Some(&pieces) => (0..pieces).map(|piece| [at, &[Index::from(piece)]].concat()).collect(),
        None => vec![at[..from.len()].to_vec()],
    }
}
