//! `rng-bit-generator`: Threefry and Philox as elementwise ops on counters, with the bits laid out as XLA does.

use xlava_hlo::{RngAlgorithm, Value};
use xlava_shape::ArrayShape;
use xlava_shape::ElementType::{U32, U64};

use super::offsets;

/// The new state and the bits. An element of up to 32 bits is the low end of a word.
pub(super) fn expand<'b>(algorithm: RngAlgorithm, state: Value<'b>, shape: &ArrayShape) -> Vec<Value<'b>> {
    if shape.is_empty() {
        return vec![state, state.builder().full(shape.element_type(), shape.dims(), 0)];
    }
    let words: Vec<_> = (0..state.dims()[0]).map(|word| state.slice_in(0, word..word + 1).reshape([])).collect();
    let (counter, bits) = match algorithm {
        RngAlgorithm::ThreeFry => threefry_bits(words[0], words[1], shape),
        // Without a third word, the key doubles as the counter's high half.
        _ => philox_bits(words[0], [words[1], words[2 % words.len()]], shape),
    };
    let next: Vec<_> = words[..1].iter().chain(&counter).take(words.len()).map(|word| word.reshape([1])).collect();
    vec![state.builder().concatenate(&next, 0), bits.convert(shape.element_type())]
}

fn threefry_bits<'b>(key: Value<'b>, counter: Value<'b>, shape: &ArrayShape) -> (Vec<Value<'b>>, Value<'b>) {
    let blocks = |dims: &[usize]| {
        let next = counter + dims.iter().product::<usize>();
        (vec![next], threefry(split(key), split(counter + offsets(key.builder(), U64, dims))))
    };
    if shape.element_type().bit_width() == 64 {
        let (next, [low, high]) = blocks(shape.dims());
        return (next, join(low, high));
    }
    // A block's two words go to neighbours along the first even dimension, or else the first of the longest.
    let mut dims = if shape.is_scalar() { vec![1] } else { shape.dims().to_vec() };
    let longest = (0..dims.len()).rev().max_by_key(|&dim| dims[dim]);
    let dim = dims.iter().position(|size| size % 2 == 0).or(longest).expect("there is a dimension");
    let size = dims[dim];
    dims[dim] = size.div_ceil(2);
    let (next, words) = blocks(&dims);
    (next, interleave(&words, dim).slice_in(dim, 0..size).reshape(shape.dims()))
}

fn philox_bits<'b>(key: Value<'b>, [low, high]: [Value<'b>; 2], shape: &ArrayShape) -> (Vec<Value<'b>>, Value<'b>) {
    let (b, count, is_wide) = (key.builder(), shape.element_count(), shape.element_type().bit_width() == 64);
    let blocks = count.div_ceil(if is_wide { 2 } else { 4 });
    let advanced = |steps: Value<'b>| {
        let sum = low + steps;
        [sum, high + sum.lt(low).convert(U64)]
    };
    let [[x0, x1], [x2, x3]] = advanced(b.iota(U64, [blocks], 0)).map(split);
    let x = philox(split(key), [x0, x1, x2, x3]);
    let lanes = if is_wide { vec![join(x[0], x[1]), join(x[2], x[3])] } else { x.to_vec() };
    (advanced(b.scalar(U64, blocks)).to_vec(), interleave(&lanes, 0).slice_in(0, 0..count).reshape(shape.dims()))
}

/// Threefry-2x32 with 20 rounds.
fn threefry<'b>([k0, k1]: [Value<'b>; 2], [x0, x1]: [Value<'b>; 2]) -> [Value<'b>; 2] {
    let keys = [k0, k1, k0 ^ k1 ^ 0x1BD1_1BDA];
    let (mut a, mut b) = (x0 + k0, x1 + k1);
    for (group, rotations) in (1..=5).zip([[13, 15, 26, 6], [17, 29, 16, 24]].iter().cycle()) {
        for &rotation in rotations {
            a = a + b;
            b = (b << rotation | b >> (32 - rotation)) ^ a;
        }
        (a, b) = (a + keys[group % 3], b + (keys[(group + 1) % 3] + group));
    }
    [a, b]
}

/// Philox-4x32 with 10 rounds.
fn philox<'b>([k0, k1]: [Value<'b>; 2], counter: [Value<'b>; 4]) -> [Value<'b>; 4] {
    (0..10u64).fold(counter, |x, round| {
        let [low0, high0] = split(x[0].convert(U64) * 0xD251_1F53u32);
        let [low2, high2] = split(x[2].convert(U64) * 0xCD9E_8D57u32);
        [high2 ^ x[1] ^ (k0 + round * 0x9E37_79B9), low2, high0 ^ x[3] ^ (k1 + round * 0xBB67_AE85), low0]
    })
}

fn split(x: Value<'_>) -> [Value<'_>; 2] {
    [x.convert(U32), (x >> 32).convert(U32)]
}

fn join<'b>(low: Value<'b>, high: Value<'b>) -> Value<'b> {
    high.convert(U64) << 32 | low.convert(U64)
}

/// Takes elements from each of `lanes` in turn along `dim`.
fn interleave<'b>(lanes: &[Value<'b>], dim: usize) -> Value<'b> {
    let (mut dims, mut apart) = (lanes[0].dims(), lanes[0].dims());
    dims[dim] *= lanes.len();
    apart.insert(dim + 1, 1);
    let lanes: Vec<_> = lanes.iter().map(|lane| lane.reshape(&apart)).collect();
    lanes[0].builder().concatenate(&lanes, dim + 1).reshape(dims)
}
