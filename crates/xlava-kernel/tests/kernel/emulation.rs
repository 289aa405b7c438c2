//! What the kernel IR emulates, run on a device with its own features and with none, against Rust's own arithmetic.

use xlava_kernel::{Kernel, Type, Value};
use xlava_target::Target;

use crate::device::{run, targets};

#[test]
fn narrow_stores_leave_their_neighbours_alone() {
    const COUNT: usize = 1001;
    let mut rng = fastrand::Rng::with_seed(0);
    // Each invocation copies `length` cells, and skips the rest of its `stride`.
    for (cell, length, stride) in [(1, 1, 1), (1, 2, 3), (1, 3, 4), (1, 7, 8), (1, 6, 6), (2, 1, 1), (2, 3, 5)] {
        let [input, before] = [(); 2].map(|()| (0..COUNT * stride * cell).map(|_| rng.u8(..)).collect::<Vec<_>>());
        let expected: Vec<_> =
            (0..input.len()).map(|at| if at / cell % stride < length { input[at] } else { before[at] }).collect();
        for target in targets() {
            let after = run(&target, (cell, COUNT), [&input, &before], |from, to, i| {
                let cells: Vec<_> = (0..length).map(|at| from.load(&(&i * stride + at))).collect();
                to.store(&(i * stride), &cells);
            });
            assert!(after == expected, "{length} of {stride} cells of {cell} bytes, for {}", target.name);
        }
    }
}

type OnDevice = for<'k> fn(Value<'k>, Value<'k>) -> Value<'k>;
type Operation = (&'static str, OnDevice, fn(u64, u64) -> u64);

fn signed(x: Value) -> Value {
    x.bitcast(Type::S64)
}

fn float_bits(x: Value) -> Value {
    x.cast(Type::F32).to_bits()
}

const OPERATIONS: [Operation; 17] = [
    ("add", |a, b| a + b, u64::wrapping_add),
    ("subtract", |a, b| a - b, u64::wrapping_sub),
    ("multiply", |a, b| a * b, u64::wrapping_mul),
    ("divide", |a, b| a / b.max(1), |a, b| a / b.max(1)),
    ("remainder", |a, b| a % b.max(1), |a, b| a % b.max(1)),
    ("signed divide", |a, b| signed(a | 1) / signed(b | 1), |a, b| ((a | 1) as i64 / (b | 1) as i64) as u64),
    ("signed remainder", |a, b| signed(a | 1) % signed(b | 1), |a, b| ((a | 1) as i64 % (b | 1) as i64) as u64),
    ("shift left", |a, b| a << (b & 63), |a, b| a << (b & 63)),
    ("shift right", |a, b| a >> (b & 63), |a, b| a >> (b & 63)),
    ("signed shift right", |a, b| signed(a) >> (b & 63), |a, b| (a as i64 >> (b & 63)) as u64),
    ("less or equal", |a, b| a.le(b), |a, b| (a <= b).into()),
    ("signed minimum", |a, b| signed(a).min(signed(b)), |a, b| (a as i64).min(b as i64) as u64),
    ("leading zeros", |a, _| a.leading_zeros(), |a, _| a.leading_zeros().into()),
    ("extend", |a, _| a.cast(Type::S32), |a, _| a as i32 as u64),
    ("to float", |a, _| float_bits(a), |a, _| (a as f32).to_bits().into()),
    ("signed to float", |a, _| float_bits(signed(a)), |a, _| (a as i64 as f32).to_bits().into()),
    (
        "from float",
        |a, _| (signed(a) >> 1).cast(Type::F32).cast(Type::S64),
        |a, _| (a as i64 >> 1) as f32 as i64 as u64,
    ),
];

fn operand_pairs() -> Vec<[u64; 2]> {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut number = || match rng.u8(..3) {
        0 => (1u64 << rng.u32(..64)).wrapping_add_signed(rng.i64(-1..=1)),
        _ => (rng.i64(..) >> rng.u32(..64)) as u64,
    };
    (0..2000).map(|_| [number(), number()]).collect()
}

#[test]
fn wide_integers_agree_with_rust() {
    let pairs = operand_pairs();
    let output = vec![0; pairs.len() * OPERATIONS.len() * 8];
    for target in targets() {
        let results = run(&target, (8, pairs.len()), [bytemuck::cast_slice(&pairs), &output], |from, to, i| {
            let [a, b] = [0, 1].map(|at| from.load(&(&i * 2 + at)));
            to.store(&(i * OPERATIONS.len()), &OPERATIONS.map(|(_, on_device, _)| on_device(a, b).cast(Type::U64)));
        });
        let mut results = results.chunks(8).map(bytemuck::pod_read_unaligned::<u64>);
        for &[a, b] in &pairs {
            for (name, _, on_host) in OPERATIONS {
                assert_eq!(results.next(), Some(on_host(a, b)), "{name} of {a:#x} and {b:#x}, for {}", target.name);
            }
        }
    }
}

#[test]
fn folding_constants_agrees_with_rust() {
    let k = Kernel::new(&Target::named("portable").unwrap());
    for [a, b] in operand_pairs().into_iter().take(200) {
        for (name, on_device, on_host) in OPERATIONS {
            let folded = on_device(k.constant(Type::U64, a), k.constant(Type::U64, b)).cast(Type::U64);
            assert_eq!(folded.constant_bits(), Some(on_host(a, b)), "{name} of {a:#x} and {b:#x}");
        }
    }
}
