//! Every elementwise op on every type, and conversions, element by element against the interpreter.
//!
//! This is stricter than [`programs`](crate::programs): zeros must have the right sign, and errors are counted in units
//! in the last place of each element. Results of one type are concatenated, so that there are few kernels to compile.

mod agreement;
mod operands;

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile};
use xlava_eval::{Value, evaluate};
use xlava_hlo::{BinaryOp, Direction, Module, UnaryOp};
use xlava_shape::{ElementType, Literal};

use self::agreement::{Bound, agrees, show};
use crate::device::{self, Variant};

/// One instruction in HLO text, without its name and shape. Its operands are `a`, `b` and `c`.
struct Case {
    text: String,
    operand: ElementType,
    result: ElementType,
    bound: Bound,
}

pub(crate) fn trials() -> Vec<Trial> {
    let of_type = |&ty: &ElementType| {
        [("ops", ops as fn(_) -> _), ("conversions", conversions)].map(|(topic, cases)| {
            crate::trial(format!("every_type/{topic}/{ty}"), move || check(cases(ty), operands::of(ty)))
        })
    };
    let magnitudes = [ElementType::C64, ElementType::C128].map(|ty| {
        let unary = move || ops(ty).into_iter().filter(|case| case.text.ends_with("(a)")).collect();
        crate::trial(format!("every_type/magnitudes/{ty}"), move || check(unary(), operands::of_every_magnitude(ty)))
    });
    ElementType::ALL.iter().flat_map(of_type).chain(magnitudes).collect()
}

fn ops(ty: ElementType) -> Vec<Case> {
    let (is_narrow, mut candidates) = (ty.bit_width() < 32, Vec::new());
    // Narrow floats share the functions of f32, so one of them is enough to check the rounding.
    let is_wanted = |bound: Bound, name: &str| !(is_narrow && ty.is_float()) || bound == Bound::Exact || name == "tanh";
    let unary = UnaryOp::ALL.iter().map(|&op| (op.name(), "a", Bound::of_unary(op, ty)));
    let binary = BinaryOp::ALL.iter().map(|&op| (op.name(), "a, b", Bound::of_binary(op, ty)));
    for (name, operands, bound) in unary.chain(binary).filter(|&(name, _, bound)| is_wanted(bound, name)) {
        candidates.push((format!("{name}({operands})"), bound));
    }
    let mut exact = vec!["clamp(a, b, c)".to_owned()];
    for direction in Direction::ALL {
        exact.extend(["", ", type=TOTALORDER"].map(|order| format!("compare(a, b), direction={direction}{order}")));
    }
    for (exponent, mantissa) in [(5, 10), (8, 7), (2, 1), (1, 0), (11, 52)] {
        exact.push(format!("reduce-precision(a), exponent_bits={exponent}, mantissa_bits={mantissa}"));
    }
    candidates.extend(exact.into_iter().map(|text| (text, Bound::Exact)));

    // The verifier knows which of them exist for this type, and what they give.
    let parameters = format!("a = {ty}[] parameter(0)\nb = {ty}[] parameter(1)\nc = {ty}[] parameter(2)");
    let accept = |(text, bound): (String, Bound)| {
        let module = Module::parse(&format!("ENTRY e {{\n{parameters}\nROOT r = {text}\n}}")).ok()?;
        let result = module.entry()[module.entry().root()].shape.as_array()?.element_type();
        Some(Case { text, operand: ty, result, bound })
    };
    candidates.into_iter().filter_map(accept).collect()
}

/// From `operand` to the other types, by value and, where the widths match, by bits.
fn conversions(operand: ElementType) -> Vec<Case> {
    let case = |name: &str, result, bound| Case { text: format!("{name}(a)"), operand, result, bound };
    // From one narrow type to another is only the halves of two other conversions, so a sample of those pairs will do.
    let is_wanted = |result: &&ElementType| {
        operand.bit_width().max(result.bit_width()) >= 32 || (operand as usize + **result as usize).is_multiple_of(5)
    };
    let by_value = ElementType::ALL.iter().filter(is_wanted).map(|&result| case("convert", result, Bound::Exact));
    let alike = |ty: &&ElementType| (ty.bit_width(), ty.is_complex()) == (operand.bit_width(), operand.is_complex());
    let by_bits = ElementType::ALL.iter().filter(alike).map(|&result| case("bitcast-convert", result, Bound::Bits));
    by_value.chain(by_bits).collect()
}

/// The module that computes each group of cases as one array.
fn module(groups: &[Vec<&Case>], length: usize) -> Result<Module> {
    let mut text = String::from("ENTRY e {\n");
    for (number, name) in ["a", "b", "c"].iter().enumerate() {
        writeln!(text, "{name} = {}[{length}] parameter({number})", groups[0][0].operand)?;
    }
    let list = |prefix: &str, count| (0..count).map(|at| format!("{prefix}{at}")).collect::<Vec<_>>().join(", ");
    for (group, cases) in groups.iter().enumerate() {
        for (at, case) in cases.iter().enumerate() {
            writeln!(text, "r{group}_{at} = {}[{length}] {}", case.result, case.text)?;
        }
        writeln!(text, "r{group} = concatenate({}), dimensions={{0}}", list(&format!("r{group}_"), cases.len()))?;
    }
    Ok(Module::parse(&format!("{text}ROOT all = tuple({})\n}}", list("r", groups.len())))?)
}

/// SwiftShader takes minutes to compile all the maths functions in emulated f64, so there the other ops stand for them.
/// The functions are made of arithmetic that [`soft_float`](crate::soft_float) holds to the bit.
fn is_short(case: &Case) -> bool {
    let is_arithmetic = ["multiply(", "divide(", "abs("].iter().any(|op| case.text.starts_with(op));
    is_arithmetic || matches!(case.bound, Bound::Bits | Bound::Exact)
}

fn check(cases: Vec<Case>, operands: [Literal; 3]) -> Result<()> {
    // One variant is enough: schedules do not change arithmetic, and on SwiftShader every type is emulated.
    let target = &Variant::Gpu.target()?;
    let length = operands[0].shape().element_count();
    let is_emulated = !target.features.float64 && cases[0].operand.real_type() == ElementType::F64;
    let cases = Vec::from_iter(cases.into_iter().filter(|case| !is_emulated || is_short(case)));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    cases.iter().for_each(|case| groups.entry(case.result).or_default().push(case));
    let groups: Vec<_> = groups.into_values().collect();
    let module = module(&groups, length)?;

    let values = |operands: &[Literal; 3]| operands.clone().map(Value::Leaf);
    let actual = device::run(compile(&module, target, &Options::default()), &values(&operands))?;
    let expected = evaluate(&module, &values(&operands))?.into_leaves();
    // A driver may read a subnormal operand as zero, and may pass one on in place of a zero.
    let if_flushed = evaluate(&module, &values(&operands.each_ref().map(operands::flushed)))?.into_leaves();

    let mut faults = String::new();
    for (group, cases) in groups.iter().enumerate() {
        let flushed = [&actual[group], &if_flushed[group]].map(operands::flushed);
        let pairs = [[&actual[group], &expected[group]], flushed.each_ref()];
        for (case, start) in cases.iter().zip((0..).step_by(length)) {
            let (actual, expected) = (&actual[group], &expected[group]);
            let is_wrong =
                |at: &usize| !pairs.iter().any(|[actual, expected]| agrees(actual, expected, start + at, case.bound));
            let wrong: Vec<_> = (0..length).filter(is_wrong).collect();
            for &at in wrong.iter().take(3) {
                let [a, b, c] = operands.each_ref().map(|operand| show(operand, at));
                let [actual, expected] = [actual, expected].map(|result| show(result, start + at));
                let Case { text, result, .. } = case;
                writeln!(
                    faults,
                    "{result} {text} of {a}, {b}, {c} is {actual}, not {expected} ({} such)",
                    wrong.len()
                )?;
            }
        }
    }
    ensure!(faults.is_empty(), "{faults}");
    Ok(())
}
