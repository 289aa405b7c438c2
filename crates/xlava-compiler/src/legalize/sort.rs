//! Sorting as a merge sort: one step sorts blocks, and each of the others doubles their length.

use xlava_hlo::{Computation, ComputationId, InstructionId, Op, Value, other_dims};
use xlava_shape::Shape;
use xlava_target::Target;

use super::arrange::{pad_along, permute, position_type, regroup, take_along};
use crate::analysis::{Intrinsic, IntrinsicKind, count, pick};
use crate::schedule::sort::{NETWORK, Tile, counts_keys, words};

/// A payload of more words than this is fetched once at the end, rather than moved by every step.
const MOST_PAYLOAD: usize = 2;

/// For each sort in `body`, how many elements at the start of a line anything reads.
pub(super) fn prefixes_in_use(body: &Computation) -> Vec<usize> {
    let users = body.users();
    let sorts = body.iter().filter_map(|(id, it)| {
        let Op::Sort { dimension, .. } = it.op else { return None };
        let whole = body[it.operands[0]].array().dims()[dimension];
        let is_element = |user: &&InstructionId| matches!(body[**user].op, Op::GetTupleElement(_));
        let results = std::iter::once(&id).chain(users[id].iter().filter(is_element));
        let reach = |user: &InstructionId| match &body[*user].op {
            Op::Slice(slices) => slices[dimension].limit,
            Op::GetTupleElement(_) => 1,
            _ => whole,
        };
        let read =
            |&result| if result == body.root() { whole } else { users[result].iter().map(reach).max().unwrap_or(1) };
        results.map(read).max()
    });
    sorts.collect()
}

/// The sorted operands. Past the first `prefix` of each line they may hold anything.
pub(super) fn rewrite<'b>(
    target: &Target,
    dimension: usize,
    comparator: ComputationId,
    operands: &[Value<'b>],
    prefix: usize,
) -> Vec<Value<'b>> {
    let (b, dims) = (operands[0].builder(), operands[0].dims());
    let length = dims[dimension];
    if length < 2 || count(&dims) == 0 {
        return operands.to_vec();
    }
    let order = [other_dims(dims.len(), &[&[dimension]]), vec![dimension]].concat();
    let matrix = [count(&dims) / length, length];
    let rows: Vec<_> = operands.iter().map(|&x| regroup(permute(x, &order), &matrix)).collect();
    let sorted = with_light_payload(comparator, &rows, |comparator, rows| least(target, comparator, rows, prefix));

    let back: Vec<_> = (0..dims.len()).filter_map(|axis| order.iter().position(|&from| from == axis)).collect();
    let restore = |x: Value<'b>| {
        let whole = pad_along(x, 1, [0, length - x.dims()[1]], b.scalar(x.element_type(), 0));
        permute(regroup(whole, &pick(&dims, &order)), &back)
    };
    sorted.into_iter().map(restore).collect()
}

/// Calls `sort` with positions in place of the arrays that `comparator` does not read, if those are heavy.
fn with_light_payload<'b>(
    comparator: ComputationId,
    arrays: &[Value<'b>],
    sort: impl FnOnce(ComputationId, &[Value<'b>]) -> Vec<Value<'b>>,
) -> Vec<Value<'b>> {
    let (b, dims) = (arrays[0].builder(), arrays[0].dims());
    let less = b.module()[comparator].clone();
    let users = less.users();
    let is_read = |id: &InstructionId| *id == less.root() || !users[*id].is_empty();
    let (keys, payload): (Vec<_>, Vec<_>) =
        (0..arrays.len()).partition(|at| less.parameters()[2 * at..][..2].iter().any(is_read));
    if words(payload.iter().map(|&at| arrays[at].element_type())) <= MOST_PAYLOAD {
        return sort(comparator, arrays);
    }

    let light = [pick(arrays, &keys), vec![b.iota(position_type(dims[1]), &dims, 1)]].concat();
    let scalars = light.iter().flat_map(|x| [x.element_type(); 2]).map(Shape::scalar);
    let by_keys = b.computation("less", scalars, |b, pairs| {
        let argument = |number: usize| match keys.binary_search(&(number / 2)) {
            Ok(key) => pairs[2 * key + number % 2],
            Err(_) => b.scalar(arrays[number / 2].element_type(), 0),
        };
        crate::passes::inline(b, &less, &Vec::from_iter((0..2 * arrays.len()).map(argument)), None)
    });
    let sorted = sort(by_keys, &light);
    let result =
        |at| keys.binary_search(&at).map_or_else(|_| take_along(arrays[at], sorted[keys.len()]), |key| sorted[key]);
    (0..arrays.len()).map(result).collect()
}

/// At least the first `prefix` elements of each sorted row.
///
/// Only the first `prefix` of a block can be among them, so a long row is thinned out before it is sorted whole.
fn least<'b>(target: &Target, comparator: ComputationId, arrays: &[Value<'b>], prefix: usize) -> Vec<Value<'b>> {
    let (rows, length) = (arrays[0].dims()[0], arrays[0].dims()[1]);
    let block = first_block(target, arrays).max(4 * prefix.next_power_of_two());
    if length < 2 * block {
        return sort_rows(target, comparator, arrays);
    }
    let (blocks, rest) = (length / block, length % block);
    let thin = |x: Value<'b>| {
        let b = x.builder();
        let whole = pad_along(x, 1, [0, length.next_multiple_of(block) - length], b.scalar(x.element_type(), 0));
        let count = length.div_ceil(block);
        let heads = whole.reshape([rows, count, block]).slice_in(2, 0..prefix).reshape([rows, count * prefix]);
        heads.slice_in(1, 0..blocks * prefix + rest.min(prefix))
    };
    let candidates: Vec<_> = sort_blocks(target, comparator, arrays, block).into_iter().map(thin).collect();
    least(target, comparator, &candidates, prefix)
}

/// Sorts each row of a matrix of integers below `limit`, stably. Gives them, and the position that each had.
pub(super) fn sort_keys<'b>(target: &Target, keys: Value<'b>, limit: usize) -> Vec<Value<'b>> {
    let (b, dims) = (keys.builder(), keys.dims());
    let pairs = [keys, b.iota(position_type(dims[1]), &dims, 1)];
    let scalars = pairs.iter().flat_map(|x| [x.element_type(); 2]).map(Shape::scalar);
    let function = b.computation("less", scalars, |_, p| p[0].lt(p[1]));
    if !counts_keys(target, dims[1], limit) {
        return sort_rows(target, function, &pairs);
    }
    let counters = Shape::array(pairs[1].element_type(), [dims[0], limit]);
    let shape = Shape::tuple([keys.shape(), pairs[1].shape(), counters]);
    Intrinsic { kind: IntrinsicKind::CountingSort, length: limit, function }.call(&[keys], shape)
}

/// Sorts each row of some matrices, stably.
fn sort_rows<'b>(target: &Target, comparator: ComputationId, arrays: &[Value<'b>]) -> Vec<Value<'b>> {
    sort_blocks(target, comparator, arrays, arrays[0].dims()[1].next_power_of_two())
}

/// The longest block that one dispatch sorts.
fn first_block(target: &Target, arrays: &[Value<'_>]) -> usize {
    Tile::of(target, arrays.iter().map(|x| x.element_type()), count(&arrays[0].dims())).map_or(NETWORK, Tile::size)
}

fn sort_blocks<'b>(target: &Target, function: ComputationId, arrays: &[Value<'b>], block: usize) -> Vec<Value<'b>> {
    let mut sorted = first_block(target, arrays).min(block);
    let mut arrays = Intrinsic { kind: IntrinsicKind::SortBlocks, length: sorted, function }.apply(arrays, &[]);
    let (b, merge) = (arrays[0].builder(), Intrinsic { kind: IntrinsicKind::MergeBlocks, length: block, function });
    while sorted < block {
        sorted *= 2;
        // Hidden from fusion, so that all the merges are the same kernel and a driver compiles it once.
        let span = b.op(Op::OptBarrier, &[b.scalar(position_type(block), sorted)]);
        arrays = merge.apply(&arrays, &[span]);
    }
    arrays
}
