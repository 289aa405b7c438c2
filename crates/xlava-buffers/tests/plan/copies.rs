//! How many copies each common pattern takes. The counts are the fewest possible, worked out by hand.

use xlava_buffers::{Action, Schedule};
use xlava_hlo::Module;

use crate::checker::checked;

/// In these programs `V` is a vector's shape, `update(..)` works in place on its first operand, and `mix(..)` reads
/// its operands in any order.
fn module(header: &str, text: &str) -> Module {
    let line = |line: &str| match line.trim_end().replace('V', "f32[8]") {
        line if line.contains(" update(") => {
            line.replace(" update(", " custom-call(")
                + ", custom_call_target=\"update\", output_to_operand_aliasing={{}: (0, {})}\n"
        }
        line if line.contains(" mix(") => line.replace(" mix(", " custom-call(") + ", custom_call_target=\"mix\"\n",
        line => line + "\n",
    };
    Module::parse(&format!("HloModule test{header}\n{}", text.lines().map(line).collect::<String>())).unwrap()
}

/// The copies in the entry computation, and those nested in it.
fn copies(module: &Module) -> (usize, usize) {
    fn count(schedule: &Schedule) -> (usize, usize) {
        let all = |schedule| {
            let (own, nested) = count(schedule);
            own + nested
        };
        schedule.levels.iter().flatten().fold((0, 0), |(own, nested), step| match &step.action {
            Action::Compute { .. } => (own, nested),
            Action::Copy { .. } | Action::Initialize { .. } => (own + 1, nested),
            Action::While { body, .. } => (own, nested + all(body)),
            Action::Conditional { branches, .. } => (own, nested + branches.iter().map(all).sum::<usize>()),
            other => panic!("{other:?} is not counted"),
        })
    }
    count(&checked(module, 1 << 30).schedule)
}

fn entry(header: &str, body: &str) -> usize {
    copies(&module(header, &format!("ENTRY main {{\n a = V parameter(0)\n b = V parameter(1)\n{body}\n}}"))).0
}

/// A loop over `(a, b, c)`, starting from three read-only parameters, of whose results only `mix` is returned.
fn in_loop(prelude: &str, body: &str) -> (usize, usize) {
    copies(&looping(prelude, body, ""))
}

fn looping(prelude: &str, body: &str, attributes: &str) -> Module {
    let text = format!(
        "{prelude}
        condition {{
          state = (V, V, V) parameter(0)
          ROOT more = pred[] mix(state)
        }}
        body {{
          state = (V, V, V) parameter(0)
          a = V get-tuple-element(state), index=0
          b = V get-tuple-element(state), index=1
          c = V get-tuple-element(state), index=2
          {body}
        }}
        ENTRY main {{
          start = (V, V, V) parameter(0)
          end = (V, V, V) while(start), condition=condition, body=body{attributes}
          ROOT result = V mix(end)
        }}"
    );
    module("", &text)
}

#[test]
fn invariant_state_is_never_copied_and_updated_state_only_on_entry() {
    assert_eq!(in_loop("", "x = V update(a, b)\n y = V add(b, c)\n ROOT next = (V, V, V) tuple(x, y, c)"), (2, 0));
}

#[test]
fn readers_go_before_the_update() {
    assert_eq!(in_loop("", "x = V update(a, c)\n y = V mix(a)\n ROOT next = (V, V, V) tuple(x, y, c)"), (2, 0));
}

#[test]
fn a_reader_that_needs_the_update_too_costs_one_copy() {
    let body = "x = V update(a)\n y = V mix(a, x)\n z = V mix(a, y)\n ROOT next = (V, V, V) tuple(x, y, z)";
    assert_eq!(in_loop("", body), (3, 1));
}

#[test]
fn state_that_is_read_out_of_order_cannot_be_overwritten_at_once() {
    assert_eq!(in_loop("", "x = V mix(a)\n ROOT next = (V, V, V) tuple(x, b, c)"), (1, 1));
    assert_eq!(in_loop("", "x = V mix(a)\n y = V mix(x)\n ROOT next = (V, V, V) tuple(y, b, c)"), (1, 0));
}

#[test]
fn a_counted_loop_sends_such_state_there_and_back() {
    let counted = |body, trips: u64| {
        copies(&looping("", body, &format!(r#", backend_config={{"known_trip_count":{{"n":"{trips}"}}}}"#)))
    };
    let stencil = "x = V mix(a)\n ROOT next = (V, V, V) tuple(x, b, c)";
    // An odd trip is left over, and keeps its copy.
    assert_eq!([counted(stencil, 10), counted(stencil, 11)], [(1, 0), (1, 1)]);
    assert_eq!(counted("x = V add(a, b)\n ROOT next = (V, V, V) tuple(b, x, c)", 10), (2, 0));
}

#[test]
fn state_that_only_a_skipped_condition_reads_is_dropped() {
    let text = r#"
        condition {
          state = (V, V, V) parameter(0)
          ROOT more = pred[] mix(state)
        }
        body {
          state = (V, V, V) parameter(0)
          counter = V get-tuple-element(state), index=0
          step = V get-tuple-element(state), index=1
          sum = V get-tuple-element(state), index=2
          next_counter = V negate(counter)
          next_step = V negate(step)
          next_sum = V add(sum, step)
          ROOT next = (V, V, V) tuple(next_counter, next_step, next_sum)
        }
        ENTRY main {
          start = (V, V, V) parameter(0)
          end = (V, V, V) while(start), condition=condition, body=body, backend_config={"known_trip_count":{"n":"3"}}
          ROOT sum = V get-tuple-element(end), index=2
        }"#;
    let module = module("", text);
    assert_eq!(copies(&module), (2, 0));
    assert!(checked(&module, 1 << 30).lifetimes.iter().all(|array| array.instruction.name != "next_counter"));
}

#[test]
fn moving_state_takes_one_spare_copy_for_a_whole_cycle() {
    assert_eq!(in_loop("", "ROOT next = (V, V, V) tuple(b, a, c)"), (2, 3));
    assert_eq!(in_loop("", "ROOT next = (V, V, V) tuple(b, c, a)"), (3, 4));
    assert_eq!(in_loop("", "x = V mix(c)\n ROOT next = (V, V, V) tuple(x, a, c)"), (2, 1));
}

#[test]
fn a_conditional_updates_loop_state_in_place() {
    let branches = "
        keep {
          both = (V, V) parameter(0)
          ROOT same = V get-tuple-element(both), index=0
        }
        change {
          both = (V, V) parameter(0)
          cache = V get-tuple-element(both), index=0
          row = V get-tuple-element(both), index=1
          ROOT changed = V update(cache, row)
        }
        negate {
          old = V parameter(0)
          ROOT new = V negate(old)
        }";
    let body = "p = pred[] mix(a)
        both = (V, V) tuple(a, c)
        x = V conditional(p, both, both), true_computation=keep, false_computation=change
        y = V conditional(p, b, b), true_computation=negate, false_computation=negate
        ROOT next = (V, V, V) tuple(x, y, c)";
    assert_eq!(in_loop(branches, body), (2, 0));
}

#[test]
fn results_that_repeat_or_are_not_computed_are_copied() {
    let constant = "k = V constant({1, 2, 3, 4, 5, 6, 7, 8})";
    assert_eq!(entry("", &format!("{constant}\n x = V add(a, b)\n ROOT all = (V, V, V, V) tuple(x, x, a, k)")), 3);
}

#[test]
fn only_a_donated_argument_is_updated_in_place() {
    let (donated, body) = (", input_output_alias={ {}: (0, {}, may-alias) }", "ROOT x = V update(a, b)");
    assert_eq!((entry("", body), entry(donated, body)), (1, 0));
    assert_eq!(entry(donated, "ROOT x = V update(a, a)"), 1);
    assert_eq!(entry(donated, "x = V update(a, b)\n ROOT y = V add(x, b)"), 0);
}

#[test]
fn crossed_aliases_can_also_return_their_inputs() {
    let crossed = ", input_output_alias={ {0}: (1, {}, may-alias), {1}: (0, {}, must-alias) }";
    assert_eq!(entry(crossed, "ROOT all = (V, V) tuple(a, b)"), 3);
    assert_eq!(entry(crossed, "x = V negate(b)\n y = V negate(a)\n ROOT all = (V, V, V, V) tuple(x, y, a, b)"), 2);
}

#[test]
fn donors_go_to_the_results_that_suit_them() {
    let donors = ", buffer_donor={ (0, {}), (1, {}) }";
    assert_eq!(
        entry(donors, "x = V update(b)\n y = V negate(a)\n z = V mix()\n ROOT all = (V, V, V) tuple(z, x, y)"),
        0
    );
}
