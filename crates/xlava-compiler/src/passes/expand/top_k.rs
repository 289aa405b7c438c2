//! Top-k, as the start of a stable sort.

use xlava_hlo::{Direction, Op, Value};
use xlava_shape::ElementType::S32;

pub(super) fn expand(x: Value<'_>, k: usize, largest: bool) -> Vec<Value<'_>> {
    let (b, last) = (x.builder(), x.rank() - 1);
    let direction = if largest { Direction::Gt } else { Direction::Lt };
    let before = Op::Compare { direction, total_order: x.element_type().is_float() };
    let sorted = b.sort(&[x, b.iota(S32, x.dims(), last)], last, |p, q| p[0].builder().op(before, &[p[0], q[0]]));
    sorted.into_iter().map(|array| array.slice_in(last, 0..k)).collect()
}
