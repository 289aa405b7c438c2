//! Which steps are chosen. That they give the right results is tested on devices, in `tests/programs`.

use xlava_hlo::Module;
use xlava_program::ThunkKind;
use xlava_shape::Code;
use xlava_target::Target;

use crate::{Options, compile};

const FUNCTIONS: &str = "
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = add(a, b) }
    add_integers { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT sum = add(a, b) }
    less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT less = compare(a, b), direction=LT }";

fn module(entry: &str) -> Module {
    Module::parse(&format!("{FUNCTIONS} ENTRY main {{ {entry} }}")).unwrap()
}

fn dispatches(target: &str, entry: &str) -> usize {
    let program = compile(&module(entry), &Target::named(target).unwrap(), &Options::default()).unwrap();
    program.body.walk().filter(|thunk| matches!(thunk.kind, ThunkKind::Kernel { .. })).count()
}

#[test]
fn a_gpu_sorts_a_tile_in_one_dispatch_and_doubles_it_in_each_other() {
    let sort =
        |dims| format!("x = f32[{dims}] parameter(0)  y = abs(x)  ROOT z = sort(y), dimensions={{1}}, to_apply=less");
    assert_eq!(["70001,6", "3,2048", "1,16384"].map(|dims| dispatches("nvidia", &sort(dims))), [1, 1, 4]);
}

#[test]
fn top_k_does_not_sort_a_long_row_whole() {
    let top =
        |k| format!("x = f32[1,131072] parameter(0)  ROOT y = (f32[1,{k}], s32[1,{k}]) topk(x), k={k}, largest=true");
    assert_eq!([8, 50].map(|k| dispatches("nvidia", &top(k))), [3, 3]);
}

#[test]
fn the_merges_of_a_sort_are_one_kernel() {
    let sort = module("x = f32[4000000] parameter(0)  ROOT y = sort(x), dimensions={0}, to_apply=less");
    for target in ["nvidia", "lavapipe-22"] {
        let program = compile(&sort, &Target::named(target).unwrap(), &Options::default()).unwrap();
        assert_eq!(program.kernels.len(), 2);
    }
}

#[test]
fn a_gpu_transforms_a_line_and_its_neighbours_in_one_dispatch() {
    for entry in [
        "x = c64[4096,1000] parameter(0)  y = fft(x), fft_type=IFFT, fft_length={1000}  ROOT z = abs(y)",
        "x = f32[4096,8192] parameter(0)  y = abs(x)  ROOT z = fft(y), fft_type=RFFT, fft_length={8192}",
        "x = c64[4096,513] parameter(0)  ROOT y = fft(x), fft_type=IRFFT, fft_length={1024}",
    ] {
        assert_eq!(dispatches("nvidia", entry), 1, "{entry}");
    }
}

#[test]
fn a_gpu_does_not_sort_for_an_integer_histogram() {
    let histogram = module(
        "bins = s32[256] parameter(0)  indices = s32[1000000] parameter(1)  counts = s32[1000000] parameter(2)
         ROOT y = scatter(bins, indices, counts), inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
           index_vector_dim=1, to_apply=add_integers",
    );
    assert_eq!(compile(&histogram, &Target::named("nvidia").unwrap(), &Options::default()).unwrap().kernels.len(), 1);
}

#[test]
fn huge_arrays_stay_within_the_loop_budget() {
    let line = "x = f32[200000000] parameter(0)  zero = f32[] constant(0)";
    for rest in [
        "ROOT y = reduce-window(x, zero), window={size=200000000 pad=199999999_0}, to_apply=add",
        "ROOT y = reduce-window(x, zero), window={size=100000007 stride=13}, to_apply=add",
        "ROOT y = sort(x), dimensions={0}, to_apply=less",
        "ROOT y = topk(x), k=128, largest=true",
        "bins = f32[3] parameter(1)  indices = s32[200000000] parameter(2)
         ROOT y = scatter(bins, indices, x), update_window_dims={}, inserted_window_dims={0},
           scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add",
    ] {
        // A kernel that could pass the budget does not compile.
        for target in ["portable", "lavapipe-22"] {
            assert!(dispatches(target, &format!("{line} {rest}")) < 40);
        }
    }
}

#[test]
fn a_module_cannot_bring_its_own_steps() {
    let module = module(
        r#"x = f32[8] parameter(0)
           ROOT y = f32[9] custom-call(x), custom_call_target="xlava.scan", backend_config="0", called_computations={add}"#,
    );
    let error = compile(&module, &Target::named("portable").unwrap(), &Options::default()).unwrap_err();
    assert!(error.code() == Code::Unimplemented && error.to_string().contains("reserved"), "{error}");
}

#[test]
fn only_total_orders_on_like_keys_are_consistent() {
    let check = |body: &str| {
        let parameters =
            "a = s32[] parameter(0)  b = s32[] parameter(1)  x = f32[] parameter(2)  y = f32[] parameter(3)";
        crate::analysis::is_consistent(Module::parse(&format!("ENTRY less {{ {parameters} {body} }}")).unwrap().entry())
    };
    let then_by = |tie: &str, order: &str| {
        check(&format!(
            "first = compare(a, b), direction=LT  tie = compare(a, b), direction={tie}
             second = compare(y, x), direction=LT {order}  rest = and(tie, second)  ROOT less = or(first, rest)"
        ))
    };
    assert!(check("p = abs(a)  q = abs(b)  ROOT less = compare(p, q), direction=GT"));
    assert!(then_by("EQ", ", type=TOTALORDER"));
    assert!(!then_by("EQ", ""));
    assert!(!then_by("NE", ", type=TOTALORDER"));
    assert!(!check("p = abs(a)  ROOT less = compare(p, b), direction=LT"));
    assert!(!check("p = subtract(a, b)  q = subtract(b, a)  ROOT less = compare(p, q), direction=LT"));
}
