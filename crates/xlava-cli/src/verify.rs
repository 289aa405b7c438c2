//! `xlava run --verify`

use std::io::Write;

use anyhow::{Context, Result, ensure};
use xlava::eval::{self, Tolerance};
use xlava::hlo::Op;
use xlava::{Literal, Module, ShapeTree};

use crate::inputs::{Leaf, on_host};
use crate::run::without_tokens;

pub(crate) fn verify(
    module: &Module,
    arguments: &[ShapeTree<Leaf>],
    results: &[Literal],
    out: &mut impl Write,
) -> Result<()> {
    let arguments = arguments.iter().map(on_host).collect::<Result<Vec<_>>>()?;
    let expected = eval::evaluate(module, &arguments).context("cannot verify")?;
    let (mut faults, mut loosest) = (String::new(), 0.0);
    for (number, (actual, expected)) in
        results.iter().zip(without_tokens(module.entry().result_shape(), expected.leaves())).enumerate()
    {
        let tolerance @ Tolerance { relative, absolute } = Tolerance::usual_for(expected);
        loosest = relative.max(loosest);
        if let Err(mismatch) = eval::compare(actual, expected, tolerance) {
            faults += &format!("\n  arr_{number}: {mismatch} (allowed: {absolute:.1e} + {relative:.1e} x |expected|)");
        }
    }
    ensure!(faults.is_empty(), "the results differ from the interpreter's:{faults}{}", broken_promise(module));
    let within = if loosest > 0.0 { format!("within a relative {loosest:.1e}") } else { "exactly".into() };
    Ok(writeln!(out, "verified: the interpreter agrees {within}")?)
}

/// Made-up or careless indices collide, and a scatter that promised otherwise may then apply its updates in any way.
fn broken_promise(module: &Module) -> String {
    let mut instructions = module.computations().iter().flat_map(|computation| computation.instructions());
    let promised = instructions.find(|it| matches!(&it.op, Op::Scatter { dims, .. } if dims.unique_indices));
    let Some(scatter) = promised else { return String::new() };
    format!(
        "\nthe scatter `{}` promises unique indices, and these inputs may break that promise, which leaves its result \
         undefined",
        scatter.name
    )
}
