//! Top-k by selection.
//!
//! The best k of a long row all lie in the k groups of neighbours that have the best maxima. So one reduction reads the
//! row, and only the maxima and then the members of those groups are put in order: each about √(nk) elements.

use xlava_hlo::{Op, Value};
use xlava_shape::ElementType::{F32, S32, S64};
use xlava_shape::{ElementType, Shape};
use xlava_target::Target;

use super::arrange::{pad_along, position_type, regroup, take_along};
use crate::analysis::{Intrinsic, IntrinsicKind, count};
use crate::schedule::top_k::{group_size, selects, stays_in_registers};

/// The values and the positions.
pub(super) fn rewrite<'b>(target: &Target, k: usize, largest: bool, x: Value<'b>) -> Value<'b> {
    let (b, mut dims) = (x.builder(), x.dims());
    let length = std::mem::replace(&mut dims[x.rank() - 1], k);
    if count(&dims) == 0 {
        return b.tuple(&[b.full(x.element_type(), &dims, 0), b.full(S32, &dims, 0)]);
    }
    let [values, positions] = TopK { target, k, largest }.of(regroup(x, &[count(&dims) / k, length]));
    b.tuple(&[regroup(values, &dims), regroup(positions, &dims).convert(S32)])
}

#[derive(Clone, Copy)]
struct TopK<'a> {
    target: &'a Target,
    k: usize,
    largest: bool,
}

impl TopK<'_> {
    /// The best of each row of a matrix, and their positions. Ties go to the lower position.
    fn of(self, x: Value<'_>) -> [Value<'_>; 2] {
        let (b, rows, length) = (x.builder(), x.dims()[0], x.dims()[1]);
        let ty = position_type(length);
        let Some(size) = group_size(self.target, rows, length, self.k) else {
            return self.among(x, self.keys(x), b.iota(ty, [rows, length], 1));
        };

        let groups = length / size;
        let whole = self.keys(x.slice_in(1, 0..groups * size).reshape([rows, groups, size]));
        let maxima = whole.reduce(least(whole.element_type()), [2], |a, b| a.max(b));
        let [_, best] = TopK { largest: true, ..self }.of(maxima);

        // What is left over at the end of the row is always a candidate, as one more group.
        let chosen = self.k + usize::from(groups * size < length);
        let best = pad_along(best.convert(ty), 1, [0, chosen - self.k], b.scalar(ty, groups));
        let members = [rows, chosen, size];
        let positions = (best * size).broadcast(members, [0, 1]) + b.iota(ty, members, 2);
        let positions = positions.reshape([rows, chosen * size]);
        let keys = self.keys(take_along(x, positions));
        self.among(x, positions.lt(length).select(keys, least(keys.element_type())), positions)
    }

    /// The same, given the keys and the positions of enough candidates.
    fn among<'b>(self, x: Value<'b>, keys: Value<'b>, positions: Value<'b>) -> [Value<'b>; 2] {
        let (b, rows, candidates) = (x.builder(), x.dims()[0], keys.dims()[1]);
        let scalars = [keys, keys, positions, positions].map(|it| Shape::scalar(it.element_type()));
        let function = b.computation("before", scalars, |_, p| p[0].gt(p[1]) | (p[0].eq(p[1]) & p[2].lt(p[3])));
        if !selects(self.target, candidates, self.k) {
            let sorted = b.op(Op::Sort { dimension: 1, comparator: function, is_stable: true }, &[keys, positions]);
            let positions = sorted.get(1).slice_in(1, 0..self.k);
            return [take_along(x, positions), positions];
        }
        // A kernel that reads its candidates in every round should not compute them each time.
        let keys = if stays_in_registers(self.target, candidates) { keys } else { b.op(Op::OptBarrier, &[keys]) };
        let shapes = [x, positions].map(|it| Shape::array(it.element_type(), [rows, self.k]));
        let select = Intrinsic { kind: IntrinsicKind::Select, length: self.k, function };
        let results = select.call(&[keys, positions, x], Shape::tuple(shapes));
        [results[0], results[1]]
    }

    /// Signed integers that are greater for better elements. Floats go by their total order.
    fn keys(self, x: Value<'_>) -> Value<'_> {
        let ty = x.element_type();
        let signed = if ty.bit_width() == 64 { S64 } else { S32 };
        let keys = if ty.is_float() {
            let bits = if ty.bit_width() < 32 { x.convert(F32) } else { x }.bitcast_convert(signed);
            bits.lt(0).select(bits ^ !least(signed), bits)
        } else if ty.bit_width() < 32 || ty.is_signed() {
            x.convert(signed)
        } else {
            x.bitcast_convert(signed) ^ least(signed)
        };
        if self.largest { keys } else { !keys }
    }
}

fn least(ty: ElementType) -> i64 {
    if ty == S64 { i64::MIN } else { i32::MIN.into() }
}
