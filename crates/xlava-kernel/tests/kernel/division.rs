//! The division that GPUs get, against Rust's own.

use xlava_kernel::{Type, Value, math};

use crate::device::{DEVICE, run};

/// Applies `function` to each pair, as a kernel for a GPU would.
fn apply(pairs: &[[f32; 2]], function: impl for<'k> Fn(Value<'k>, Value<'k>) -> Value<'k>) -> Vec<f32> {
    let mut target = DEVICE.target().clone();
    target.quirks.inexact_division = true;
    let output = vec![0; 4 * pairs.len()];
    let bytes = run(&target, (4, pairs.len()), [bytemuck::cast_slice(pairs), &output], |from, to, i| {
        let [a, b] = [0, 1].map(|at| from.load(&(&i * 2 + at)).bitcast(Type::F32));
        to.store(&i, &[function(a, b).to_bits()]);
    });
    bytes.as_chunks().0.iter().map(|word| f32::from_ne_bytes(*word)).collect()
}

#[test]
fn scaling_and_correction_keep_special_and_extreme_quotients() {
    let sizes = [0.0, 2e-38, 3e-30, 1e-10, 1.0, 41.0, 7e20, 1e38, 3e38, f32::INFINITY, f32::NAN];
    let values = Vec::from_iter(sizes.into_iter().flat_map(|size| [size, -size]));
    let pairs = Vec::from_iter(values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])));
    for (&[a, b], actual) in pairs.iter().zip(apply(&pairs, math::divide)) {
        let expected = a / b;
        let is_flushed = expected.is_subnormal() && actual == 0.0;
        let is_same = actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan();
        assert!(is_same || is_flushed, "{a:e} / {b:e} gave {actual:e}");
    }
}

#[test]
fn an_estimate_three_ulp_out_is_corrected_if_the_device_fuses_and_is_otherwise_kept() {
    let fused = 0.1f32.mul_add(10.0, -1.0);
    let fuses = apply(&[[0.1, 10.0]], |a, b| a.mul_add(b, -1)) == [fused];
    let pairs = Vec::from_iter((1..100).flat_map(|a| (1..100).map(move |b| [a as f32, b as f32])));
    for error in [-3, 3] {
        let quotients = apply(&pairs, |a, b| {
            let estimate = ((a / b).bitcast(Type::S32) + error).bitcast(Type::F32);
            math::correct_quotient(estimate, a, b)
        });
        let left = if fuses { 0 } else { error };
        for (&[a, b], actual) in pairs.iter().zip(quotients) {
            assert_eq!(actual.to_bits(), (a / b).to_bits().wrapping_add_signed(left), "{a} / {b}");
        }
    }
}
