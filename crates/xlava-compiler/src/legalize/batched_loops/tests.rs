//! Which loops go lane by lane. That they give the right results is tested on devices, in `tests/programs`.

use xlava_hlo::Module;
use xlava_target::Target;

use crate::analysis::Intrinsic;
use crate::{Options, compile};

const TEST: &str = "
    x = f32[50,2] get-tuple-element(state), index=0
    limits = f32[50] get-tuple-element(state), index=1
    zero = f32[] constant(0)
    sums = f32[50] reduce(x, zero), dimensions={1}, to_apply=add
    passes = pred[50] compare(sums, limits), direction=LT";

/// `step` defines `next`, the new `x`. It may use `mask`, which has each member's test.
fn module(step: &str) -> Module {
    let text = format!(
        "add {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = add(a, b) }}
        or {{ a = pred[] parameter(0)  b = pred[] parameter(1)  ROOT either = or(a, b) }}
        condition {{
            state = (f32[50,2], f32[50]) parameter(0) {TEST}
            no = pred[] constant(false)
            ROOT any = pred[] reduce(passes, no), dimensions={{0}}, to_apply=or
        }}
        body {{
            state = (f32[50,2], f32[50]) parameter(0) {TEST}
            mask = pred[50,2] broadcast(passes), dimensions={{0}}
            {step}
            ROOT result = tuple(next, limits)
        }}
        ENTRY main {{
            state = (f32[50,2], f32[50]) parameter(0)
            ROOT end = (f32[50,2], f32[50]) while(state), condition=condition, body=body
        }}"
    );
    Module::parse(&text).unwrap()
}

fn goes_by_lanes(step: &str) -> bool {
    let mut module = module(step);
    super::run(&mut module, &Target::named("nvidia").unwrap(), |_, _, _| Some(0)).unwrap();
    module.verify().unwrap();
    module.computations().iter().flat_map(|it| it.instructions()).any(|it| Intrinsic::of(&it.op).is_some())
}

#[test]
fn a_member_may_mix_its_own_state() {
    assert!(goes_by_lanes("y = f32[50,2] reverse(x), dimensions={1}  z = add(x, y)  next = select(mask, z, x)"));
}

#[test]
fn a_member_may_not_read_another() {
    for other in [
        "y = f32[50,2] reverse(x), dimensions={0}",
        "row = f32[1,2] slice(x), slice={[3:4],[0:2]}  flat = f32[2] reshape(row)  y = f32[50,2] broadcast(flat), dimensions={1}",
        "all = f32[2] reduce(x, zero), dimensions={0}, to_apply=add  y = f32[50,2] broadcast(all), dimensions={1}",
        "y = f32[50,2] pad(x, zero), padding=1_-1x0_0",
    ] {
        assert!(!goes_by_lanes(&format!("{other}  z = add(x, y)  next = select(mask, z, x)")), "{other}");
    }
}

#[test]
fn a_member_that_is_done_must_rest() {
    for step in [
        "next = add(x, x)",
        "y = add(x, x)  next = select(mask, x, y)",
        "y = add(x, x)  z = negate(x)  next = select(mask, y, z)",
        "y = add(x, x)  other = compare(x, y), direction=LT  next = select(other, y, x)",
    ] {
        assert!(!goes_by_lanes(step), "{step}");
    }
}

#[test]
fn a_trip_with_long_loops_of_its_own_stays_within_the_loop_budget() {
    let step = "wide = u64[50,2] convert(x)  square = multiply(wide, wide)  rest = remainder(square, wide)
        y = f64[50,2] convert(rest)  z = f64[50,2] convert(x)  left = remainder(y, z)
        narrow = f32[50,2] convert(left)  next = select(mask, narrow, x)";
    for target in ["portable", "lavapipe-22"] {
        compile(&module(step), &Target::named(target).unwrap(), &Options::default()).unwrap();
    }
}
