use crate::passes::{accumulate_in_place, optimize};

/// Whether a loop that starts from `init` and does `step` is left with no arithmetic on the whole of its `total`.
fn is_in_place(init: &str, step: &str) -> bool {
    let state = "(s32[], f32[512,2], f32[1,2])";
    let callees = format!(
        "inner {{
           s = {state} parameter(0)  i = get-tuple-element(s), index=0
           total = get-tuple-element(s), index=1  u = get-tuple-element(s), index=2
           one = s32[] constant(1)  j = add(i, one)
           zero = f32[] constant(0)  zeros = f32[512,2] broadcast(zero), dimensions={{}}
           row = dynamic-update-slice(zeros, u, i, i)  next = add(total, row)  t = tuple(j, next, u)
         }}
         peeking {{
           s = {state} parameter(0)  i = get-tuple-element(s), index=0
           total = get-tuple-element(s), index=1  u = get-tuple-element(s), index=2
           one = s32[] constant(1)  j = add(i, one)
           zero = f32[] constant(0)  zeros = f32[512,2] broadcast(zero), dimensions={{}}
           seen = dynamic-slice(total, j, j), dynamic_slice_sizes={{1,2}}  v = add(u, seen)
           row = dynamic-update-slice(zeros, v, i, i)  next = add(total, row)  t = tuple(j, next, u)
         }}
         some {{
           s = (s32[], f32[1,2]) parameter(0)  i = get-tuple-element(s), index=0  u = get-tuple-element(s), index=1
           zero = f32[] constant(0)  zeros = f32[512,2] broadcast(zero), dimensions={{}}
           row = dynamic-update-slice(zeros, u, i, i)
         }}
         none {{ s = s32[] parameter(0)  zero = f32[] constant(0)  zeros = f32[512,2] broadcast(zero), dimensions={{}} }}"
    );
    let text = super::check(
        |module| {
            accumulate_in_place(module).unwrap();
            optimize(module);
        },
        &format!(
            "sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }}
             test {{
               s = {state} parameter(0)  i = get-tuple-element(s), index=0  n = s32[] constant(3)
               more = compare(i, n), direction=LT
             }}
             {callees}
             step {{
               s = {state} parameter(0)  i = get-tuple-element(s), index=0
               total = get-tuple-element(s), index=1  u = get-tuple-element(s), index=2
               one = s32[] constant(1)  j = add(i, one)
               zero = f32[] constant(0)  zeros = f32[512,2] broadcast(zero), dimensions={{}}
               row = dynamic-update-slice(zeros, u, i, i)
               {step}
               t = tuple(j, next, u)
             }}
             main {{
               u = f32[1,2] parameter(0)  x = f32[512,2] parameter(1)  i = s32[] constant(0)
               {init}
               s = tuple(i, init, u)  w = while(s), condition=test, body=step  y = get-tuple-element(w), index=1
             }}"
        ),
    );
    !text.contains("f32[512,2] add(")
}

fn filled(value: &str) -> String {
    format!("c = f32[] constant({value})  init = f32[512,2] broadcast(c), dimensions={{}}")
}

#[test]
fn updates_to_zeros_are_added_in_place() {
    assert!(is_in_place(&filled("0"), "next = add(total, row)"));
    assert!(is_in_place(&filled("0"), "fixed = pad(u, zero), padding=2_509x0_0  next = add(total, fixed)"));
    assert!(is_in_place(&filled("1"), "next = add(row, total)"));
    let other = "other = dynamic-update-slice(zeros, u, j, i)";
    assert!(is_in_place(&filled("0"), &format!("{other}  both = add(row, other)  next = add(total, both)")));
    assert!(is_in_place(&filled("0"), &format!("{other}  first = add(total, row)  next = add(first, other)")));
    assert!(is_in_place(
        &filled("0"),
        "at = s32[1] reshape(i)
         rows = scatter(zeros, at, u), update_window_dims={1}, inserted_window_dims={0},
           scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum
         next = add(total, rows)"
    ));
}

#[test]
fn zeros_that_may_change_a_sign_are_added() {
    assert!(!is_in_place(&filled("-0"), "next = add(total, row)"));
    assert!(!is_in_place("init = negate(x)", "next = add(total, row)"));
    assert!(!is_in_place(&filled("0"), "added = add(total, row)  next = negate(added)"));
}

#[test]
fn inner_loops_and_branches_take_the_accumulator_in() {
    let nested = |body: &str| {
        format!(
            "start = tuple(i, zeros, u)  end = while(start), condition=test, body={body}
             rows = get-tuple-element(end), index=1  next = add(total, rows)"
        )
    };
    assert!(is_in_place(&filled("0"), &nested("inner")));
    assert!(!is_in_place(&filled("0"), &nested("peeking")));
    let branches = "both = tuple(j, u)  rows = conditional(i, both, i), branch_computations={some, none}";
    assert!(is_in_place(&filled("1"), &format!("{branches}  next = add(total, rows)")));
    assert!(!is_in_place(&filled("-0"), &format!("{branches}  next = add(total, rows)")));
}
