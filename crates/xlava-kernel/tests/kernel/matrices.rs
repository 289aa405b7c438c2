//! Every form of cooperative matrix that the device has, against sums on the host.

use half::{bf16, f16};
use xlava_kernel::{Index, Kernel, MatrixOrder, MatrixRole, Threads, Type};
use xlava_target::{MatrixInput, MatrixUnit, Target};

use crate::device::{DEVICE, dispatch};

/// The bytes from one line of a matrix to the next: more than the longest line.
const PITCH: usize = 80;
/// The bytes for each matrix.
const AREA: usize = 32 * PITCH;
/// The accumulator's first value, its scale, and the two factors.
const ROLES: [MatrixRole; 4] = [MatrixRole::Accumulator, MatrixRole::Accumulator, MatrixRole::Lhs, MatrixRole::Rhs];

fn encode(unit: MatrixUnit, role: MatrixRole, number: i32) -> Vec<u8> {
    match (role, unit.input) {
        (MatrixRole::Accumulator, MatrixInput::S8) => number.to_le_bytes().into(),
        (MatrixRole::Accumulator, _) => (number as f32).to_le_bytes().into(),
        (_, MatrixInput::S8) => vec![number as u8],
        (_, MatrixInput::F16) => f16::from_f32(number as f32).to_le_bytes().into(),
        _ => bf16::from_f32(number as f32).to_le_bytes().into(),
    }
}

/// Stores `start * scale + lhs @ rhs`, with all four passing through shared vectors of `width` words.
fn kernel(target: &Target, unit: MatrixUnit, order: MatrixOrder, width: usize) -> Kernel {
    let (k, lanes) = (Kernel::new(target), target.limits.subgroup_size.unwrap() as usize);
    let (pitch, area) = (PITCH / 4 / width, AREA / 4 / width);
    k.launch(1, Threads { count: lanes, in_subgroups: true }, |_, lane| {
        let (from, to) = (k.input(0, 4, ROLES.len() * AREA / 4), k.output(1, 4, AREA / 4));
        let shared = k.shared_vectors(Type::U32, width, ROLES.len() * area);
        k.repeat((ROLES.len() * area).div_ceil(lanes), |step| {
            let at = (step * lanes + &lane).within(ROLES.len() * area);
            shared.store_vector(&at, &Vec::from_iter((0..width).map(|word| from.load(&(&at * width + word)))));
        });
        k.subgroup_barrier();
        let [start, scale, lhs, rhs] =
            [0, 1, 2, 3].map(|at| shared.load_matrix(unit, ROLES[at], order, &Index::from(at * area), pitch));
        let result = (start * scale).add_product(lhs, rhs);
        k.subgroup_barrier();
        shared.store_matrix(&0.into(), pitch, result);
        k.subgroup_barrier();
        k.repeat(area.div_ceil(lanes), |step| {
            let at = step * lanes + &lane;
            to.store(&(&at * width), &shared.load_vector(&at));
        });
    });
    k
}

fn check(unit: MatrixUnit, order: MatrixOrder, width: usize) {
    let [m, n, k] = unit.size.map(|side| side as usize);
    let mut rng = fastrand::Rng::with_seed(0);
    let mut input = vec![0; ROLES.len() * AREA];
    let mut matrices = Vec::new();
    for (number, [rows, columns]) in [[m, n], [m, n], [m, k], [k, n]].into_iter().enumerate() {
        let matrix = Vec::from_iter((0..rows * columns).map(|_| rng.i32(-9..=9)));
        for (at, &value) in matrix.iter().enumerate() {
            let (row, column) = (at / columns, at % columns);
            let (line, place) = if order == MatrixOrder::RowMajor { (row, column) } else { (column, row) };
            let bytes = encode(unit, ROLES[number], value);
            input[number * AREA + line * PITCH + place * bytes.len()..][..bytes.len()].copy_from_slice(&bytes);
        }
        matrices.push(matrix);
    }
    let output = dispatch(kernel(DEVICE.target(), unit, order, width), [&input, &[0; AREA]]);
    for at in 0..m * n {
        let (row, column) = (at / n, at % n);
        let product: i32 = (0..k).map(|i| matrices[2][row * k + i] * matrices[3][i * n + column]).sum();
        let expected = encode(unit, MatrixRole::Accumulator, matrices[0][at] * matrices[1][at] + product);
        let found = &output[row * PITCH + column * 4..][..4];
        assert_eq!(found, expected, "{unit}, {order:?}, vectors of {width}, at ({row}, {column})");
    }
}

#[test]
fn products_agree_with_the_host() {
    let units = Vec::from_iter(DEVICE.target().features.matrices.iter());
    if units.is_empty() {
        eprintln!("skipped: {} has no cooperative matrices", DEVICE.target().name);
    }
    for unit in units {
        for order in [MatrixOrder::RowMajor, MatrixOrder::ColumnMajor] {
            [1, 2, 4].into_iter().for_each(|width| check(unit, order, width));
        }
    }
}

#[test]
fn a_kernel_asks_for_the_form_that_it_uses() {
    let target = Target::named("amd-rdna4").unwrap();
    for unit in target.features.matrices.iter() {
        let shader = kernel(&target, unit, MatrixOrder::ColumnMajor, 4).finish().unwrap();
        assert_eq!(Vec::from_iter(shader.features.matrices.iter()), [unit]);
    }
}
