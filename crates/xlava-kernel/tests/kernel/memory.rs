//! Vectors in shared memory, and elements packed in words.

use xlava_kernel::{Element, Kernel, Threads, Type};
use xlava_shape::ElementType;

use crate::device::{dispatch, run, targets};

fn random_bytes(count: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(0);
    (0..count).map(|_| rng.u8(..)).collect()
}

#[test]
fn shared_vectors_pass_between_invocations() {
    const THREADS: usize = 64;
    for (ty, width) in [(Type::U32, 4), (Type::S32, 2), (Type::U64, 2), (Type::U64, 1)] {
        let cell = ty.bits() as usize / 8;
        let input = random_bytes(THREADS * width * cell);
        let reversed = Vec::from_iter(input.chunks(width * cell).rev().flatten().copied());
        for target in targets() {
            let k = Kernel::new(&target);
            k.launch(1, Threads { count: THREADS, in_subgroups: false }, |_, thread| {
                let (from, to) = (k.input(0, cell, THREADS * width), k.output(1, cell, THREADS * width));
                let shared = k.shared_vectors(ty, width, THREADS);
                let own = Vec::from_iter((0..width).map(|at| from.load(&(&thread * width + at)).bitcast(ty)));
                shared.store_vector(&thread, &own);
                k.barrier();
                let other = shared.load_vector(&(xlava_kernel::Index::from(THREADS - 1) - &thread));
                to.store(&(thread * width), &Vec::from_iter(other.iter().map(|value| value.to_bits())));
            });
            assert_eq!(dispatch(k, [&input, &vec![0; input.len()]]), reversed, "{ty}x{width} for {}", target.name);
        }
    }
}

#[test]
fn elements_are_packed_as_in_memory() {
    use ElementType::{BF16, C64, F16, F32, S4, S8, S16, U8, U64};
    const COUNT: usize = 64;
    let input = random_bytes(COUNT * 16);
    for ty in [S4, S8, U8, S16, F16, BF16, F32, U64, C64] {
        // Reversing each vector's elements moves every one to another place in its word.
        let used_bits = if ty == S4 { 0xf } else { 0xff };
        let reversed = input.chunks(16).flat_map(|vector| vector.chunks(ty.byte_size()).rev().flatten());
        let expected = Vec::from_iter(reversed.map(|byte| byte & used_bits));
        for target in targets() {
            let output = run(&target, (4, COUNT), [&input, &vec![0; input.len()]], |from, to, i| {
                let mut elements = Element::unpack(ty, &[0, 1, 2, 3].map(|at| from.load(&(&i * 4 + at))));
                elements.reverse();
                to.store(&(i * 4), &Element::pack(&elements));
            });
            assert_eq!(output, expected, "{ty} for {}", target.name);
        }
    }
}
