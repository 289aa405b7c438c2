//! What is recognised. That the kernels are right is tested on devices, in `tests/programs/attention`.

use xlava_hlo::Module;
use xlava_target::Target;

use crate::analysis::{Attention, Trace, Unknowns, dims};
use crate::{Options, compile, optimize};

/// Scores of `queries` × `keys`, their softmax `p` along the keys, and then `rest`.
fn text(queries: usize, keys: usize, rest: &str) -> String {
    let text = format!(
        "sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }}
         max {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = maximum(a, b) }}
         ENTRY main {{
           q = f32[{queries},16] parameter(0)  k = f32[{keys},16] parameter(1)  v = f32[{keys},16] parameter(2)
           zero = f32[] constant(0)  least = f32[] constant(-inf)
           s = SCORES dot(q, k), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}
           top = reduce(s, least), dimensions={{1}}, to_apply=max  tops = SCORES broadcast(top), dimensions={{0}}
           below = subtract(s, tops)  e = exponential(below)
           total = reduce(e, zero), dimensions={{1}}, to_apply=sum  totals = SCORES broadcast(total), dimensions={{0}}
           p = divide(e, totals)
           {rest} }}"
    );
    text.replace("SCORES", &format!("f32[{queries},{keys}]"))
}

fn module(queries: usize, keys: usize, rest: &str) -> Module {
    Module::parse(&text(queries, keys, rest)).unwrap()
}

const FORWARD: &str = "o = dot(p, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}";

/// The gradient in its textbook form, which is not the one that JAX derives.
const BACKWARD: &str = "
    o = dot(p, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    dv = dot(p, o), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    dp = dot(o, v), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    both = multiply(dp, p)  mean = reduce(both, zero), dimensions={1}, to_apply=sum
    means = SCORES broadcast(mean), dimensions={0}  centred = subtract(dp, means)  ds = multiply(centred, p)
    dq = dot(ds, k), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    dk = dot(ds, q), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    ROOT all = tuple(dq, dk, dv)";

fn kernels(module: &Module, target: &str) -> Vec<String> {
    let fused = optimize(module, &Target::named(target).unwrap(), &Options::default()).unwrap();
    let outputs = fused.computations().iter().filter_map(|body| Some(Attention::find(body)?.1.output));
    let mut names = Vec::from_iter(outputs.map(|output| format!("{output:?}")));
    names.sort();
    names
}

#[test]
fn attention_is_one_kernel() {
    for target in ["nvidia", "lavapipe", "portable"] {
        assert_eq!(kernels(&module(128, 96, FORWARD), target), ["Softmax"]);
    }
}

#[test]
fn a_gradient_has_a_kernel_for_each_sum_and_memory_that_is_linear_in_the_tokens() {
    let expected = ["Product", "Product", "Product", "Softmax", "Statistics", "Sum"];
    for target in ["amd-rdna3", "lavapipe"] {
        assert_eq!(kernels(&module(512, 512, BACKWARD), target), expected);
        let program = compile(&module(4096, 4096, BACKWARD), &Target::named(target).unwrap(), &Options::default());
        assert!(program.unwrap().temporary_bytes() <= 4 * 4096 * 16 * 4);
    }
}

#[test]
fn a_gpu_splits_the_keys_of_a_few_queries_and_a_software_driver_stores_their_scores() {
    assert_eq!(kernels(&module(1, 2048, FORWARD), "nvidia"), ["PartialSoftmax"]);
    assert_eq!(kernels(&module(1, 2048, FORWARD), "lavapipe"), [""; 0]);
}

#[test]
fn no_workgroup_of_a_gpu_walks_over_a_million_keys() {
    // A prime, so that no equal parts can be found.
    const KEYS: usize = 1_000_003;
    let target = Target::named("nvidia").unwrap();
    for (queries, rest) in [(1, FORWARD), (KEYS, FORWARD), (KEYS, BACKWARD)] {
        let module = module(queries, KEYS, rest);
        let fused = optimize(&module, &target, &Options::default()).unwrap();
        let walks = fused.computations().iter().filter_map(|body| Some(Attention::find(body)?.1.size.keys));
        assert!(walks.max().is_some_and(|keys| keys <= 256 << 10));
        // Nothing the size of the scores is stored.
        assert!(compile(&module, &target, &Options::default()).unwrap().temporary_bytes() < 2000 * KEYS as u64);
    }
}

#[test]
fn weights_that_are_needed_whole_are_left_alone() {
    for rest in ["ROOT both = tuple(o, p)", "r = reverse(p), dimensions={0}  ROOT both = tuple(o, r)"] {
        assert_eq!(kernels(&module(128, 128, &format!("{FORWARD} {rest}")), "nvidia"), [""; 0]);
    }
}

#[test]
fn a_sum_that_is_spread_along_the_other_axis_makes_no_softmax() {
    let rest = "across = SCORES broadcast(total), dimensions={1}  w = divide(e, across)
                o = dot(w, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
    assert_eq!(kernels(&module(128, 128, rest), "nvidia"), ["Product", "Statistics"]);
}

#[test]
fn attention_of_constants_is_still_a_kernel_of_its_own() {
    let text = text(128, 128, &format!("{FORWARD}  ROOT r = reverse(o), dimensions={{0}}"));
    let constants = (0..3).fold(text, |text, number| {
        text.replacen(&format!("[128,16] parameter({number})"), "[128,16] iota(), iota_dimension=0", 1)
    });
    let module = Module::parse(&constants).unwrap();
    assert!(module.entry().parameters().is_empty());
    compile(&module, &Target::named("nvidia").unwrap(), &Options::default()).unwrap();
    assert_eq!(kernels(&module, "nvidia"), ["Softmax"]);
}

#[test]
fn every_kernel_of_a_causal_gradient_skips_tiles() {
    let mask = "i = s32[512,512] iota(), iota_dimension=0  j = s32[512,512] iota(), iota_dimension=1
                seen = compare(i, j), direction=GE  nothing = f32[512,512] broadcast(least), dimensions={}
                zeros = f32[512,512] broadcast(zero), dimensions={}";
    let text = text(512, 512, BACKWARD)
        .replace(" s = f32", &format!("{mask} raw = f32"))
        .replace("top = ", "s = select(seen, raw, nothing)  top = ")
        .replace("ds = multiply(centred, p)", "every = multiply(centred, p)  ds = select(seen, every, zeros)");
    let fused =
        optimize(&Module::parse(&text).unwrap(), &Target::named("nvidia").unwrap(), &Options::default()).unwrap();
    let skips = fused.computations().iter().filter_map(|body| {
        let live = Attention::find(body)?.1.live;
        Some(Trace::new(body, [(live, Unknowns::any_point(dims(&body[live].shape)))]).loads(body).count() > 0)
    });
    assert_eq!(Vec::from_iter(skips), [true; 6]);
}
