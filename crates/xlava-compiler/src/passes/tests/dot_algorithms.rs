use xlava_eval::{Tolerance, Value, compare, evaluate};
use xlava_hlo::{DotAlgorithm, Module};
use xlava_shape::{ArrayShape, ElementType, Literal};

use crate::passes::expand_dot_algorithms;

#[test]
fn each_algorithm_becomes_plain_products_with_its_own_rounding() {
    // With one term a sum, the two differ by a rounding or two of f32.
    let tolerance = Tolerance { relative: 2.0 * f64::from(f32::EPSILON), absolute: 0.0 };
    let mut rng = fastrand::Rng::with_seed(0);
    let mut factors = || {
        let mut numbers = Vec::from_iter((0..30).map(|_| rng.f32() * 8.0 - 4.0));
        numbers.extend([f32::INFINITY, f32::NAN]);
        Value::from(Literal::from_bits(ArrayShape::new(ElementType::F32, [32, 1]), |at| numbers[at].to_bits().into()))
    };
    let arguments = [factors(), factors()];
    for algorithm in DotAlgorithm::ALL {
        let mut module = Module::parse(&format!(
            "main {{ x = f32[32,1] parameter(0)  y = f32[32,1] parameter(1)
               z = f32[32,32] dot(x, y), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}, algorithm={algorithm} }}"
        ))
        .unwrap();
        let expected = evaluate(&module, &arguments).unwrap().into_leaves();
        expand_dot_algorithms(&mut module).unwrap();
        assert!(!module.to_string().contains("algorithm"), "{module}");
        let actual = evaluate(&module, &arguments).unwrap().into_leaves();
        compare(&actual[0], &expected[0], tolerance).unwrap_or_else(|error| panic!("{algorithm}: {error}"));
    }
}
