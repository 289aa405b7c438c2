use xlava_eval::{Value, evaluate};
use xlava_hlo::Module;
use xlava_shape::{ArrayShape, ElementType, Literal};
use xlava_target::Target;

use crate::{Options, optimize};

/// The first element of each result with excess precision, where `sum` is 513, which bf16 rounds to 512.
fn results(instructions: &str) -> Vec<f64> {
    let module = Module::parse(&format!(
        "max {{ a = bf16[] parameter(0)  b = bf16[] parameter(1)  c = maximum(a, b) }}
         main {{ x = bf16[4] parameter(0)  y = bf16[4] parameter(1)  sum = add(x, y)  {instructions} }}"
    ))
    .unwrap();
    let options = Options { allow_excess_precision: true, ..Options::default() };
    let fused = optimize(&module, &Target::named("amd").unwrap(), &options).unwrap();
    let full = |number| {
        let bits = Literal::from_f64(ElementType::BF16, number).bits(0);
        Value::from(Literal::from_bits(ArrayShape::new(ElementType::BF16, [4]), |_| bits))
    };
    evaluate(&fused, &[full(1.0), full(512.0)]).unwrap().leaves().map(|result| result.to_f64(0)).collect()
}

#[test]
fn arithmetic_sees_the_unrounded_value() {
    assert_eq!(results("back = subtract(sum, y)"), [1.0]);
    assert_eq!(results("wide = f32[4] convert(sum)"), [513.0]);
}

#[test]
fn a_stored_value_is_rounded_for_all_its_users() {
    assert_eq!(results("back = subtract(sum, y)  both = tuple(sum, back)"), [512.0, 0.0]);
}

#[test]
fn a_value_equals_its_own_maximum() {
    let instructions = "low = bf16[] constant(-inf)  top = bf16[] reduce(sum, low), dimensions={0}, to_apply=max
                        tops = bf16[4] broadcast(top), dimensions={}  below = subtract(sum, tops)
                        same = compare(sum, tops), direction=EQ  both = tuple(below, same)";
    assert_eq!(results(instructions), [0.0, 1.0]);
}
