//! Each pass is checked by what it prints, and by the interpreter giving the same bits before and after.

mod accumulators;
mod canonical;
mod control_flow;
mod dot_algorithms;
mod excess_precision;
mod holes;
mod one_hot;
mod random;
mod rules;

use xlava_eval::{Error, Value, evaluate};
use xlava_hlo::{Module, Op};
use xlava_shape::{Literal, Shape};

/// The module after canonicalisation and `pass`, which must compute what the original does.
fn transformed(module: &Module, pass: fn(&mut Module)) -> Module {
    let mut new = module.clone();
    super::canonicalize(&mut new).unwrap();
    pass(&mut new);
    new.verify().unwrap_or_else(|error| panic!("{error}\n{module}\n{new}"));
    for seed in 0..3 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let argument = |shape| Value::from_shape(shape, |_, leaf| random_array(&mut rng, leaf));
        let arguments: Vec<_> = module.entry().parameter_shapes().map(argument).collect();
        match evaluate(module, &arguments) {
            Ok(expected) => {
                let actual = evaluate(&new, &arguments).unwrap();
                assert_eq!(without_payloads(actual), without_payloads(expected), "\n{module}\n{new}");
            }
            Err(Error::NeedsRuntime(_)) => assert_eq!(effects(&new), effects(module), "\n{module}\n{new}"),
            Err(error) => panic!("{error}"),
        }
    }
    new
}

/// The text of a program after canonicalisation and `pass`, without its header.
fn check(pass: fn(&mut Module), text: &str) -> String {
    let module = Module::parse(text).unwrap_or_else(|error| panic!("{error}"));
    format!("{:#}", transformed(&module, pass)).split_once("\n\n").unwrap().1.replace("\n\n", "\n")
}

/// Small whole numbers, which sum exactly in any order, and now and then a special value.
fn random_array(rng: &mut fastrand::Rng, shape: &Shape) -> Literal {
    let mut literal = Literal::zeros(shape.as_array().unwrap().clone());
    for index in 0..literal.shape().element_count() {
        let special = rng.choice([-0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]).unwrap();
        let is_special = literal.element_type().is_float() && rng.u8(..8) == 0;
        literal.set_f64(index, if is_special { special } else { rng.i8(-3..=5).into() });
    }
    literal
}

fn without_payloads(value: Value) -> Value {
    value.map(|mut literal| {
        for index in 0..literal.shape().element_count() {
            if literal.to_f64(index).is_nan() {
                literal.set_f64(index, f64::NAN);
            }
        }
        literal
    })
}

fn effects(module: &Module) -> Vec<&Op> {
    let instructions = module.post_order().into_iter().flat_map(|id| module[id].instructions());
    instructions.map(|instruction| &instruction.op).filter(|op| op.has_side_effect()).collect()
}
