use crate::passes::optimize;

/// Whether a scatter into `f32[3,5]` is rewritten. `y` has three labels, some out of range, and `u` three updates.
fn is_rewritten(instructions: &str, attributes: &str) -> bool {
    let text = super::check(
        optimize,
        &format!(
            "sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }}
             main {{
               y = s32[3,1] parameter(0)  u = f32[3] parameter(1)  fill = f32[] parameter(2)
               base = f32[3,5] broadcast(fill), dimensions={{}}
               {instructions}, {attributes}, index_vector_dim=1, to_apply=sum
             }}"
        ),
    );
    !text.contains("scatter(")
}

const BATCHED: &str = "scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0}";

/// Scatters at the pairs of `rows` and `y`.
fn by_pairs(rows: &str) -> bool {
    is_rewritten(
        &format!("{rows}  pairs = concatenate(rows, y), dimensions={{1}}  s = scatter(base, pairs, u)"),
        "inserted_window_dims={0,1}, scatter_dims_to_operand_dims={0,1}",
    )
}

#[test]
fn one_update_a_row_becomes_a_selection() {
    assert!(is_rewritten("s = scatter(base, y, u)", &format!("inserted_window_dims={{1}}, {BATCHED}")));
    assert!(is_rewritten(
        "w = f32[3,1] reshape(u)  s = scatter(base, y, w)",
        &format!("update_window_dims={{1}}, {BATCHED}")
    ));
    assert!(by_pairs("rows = s32[3,1] constant({{0}, {1}, {2}})"));
    assert!(by_pairs(
        "i = s32[3] iota(), iota_dimension=0  zero = s32[] constant(0)  zeros = s32[3] broadcast(zero), dimensions={}
         negative = compare(i, zeros), direction=LT  twice = add(i, i)  wrapped = select(negative, twice, i)
         rows = s32[3,1] reshape(wrapped)"
    ));
}

#[test]
fn updates_that_may_meet_or_spread_stay_a_scatter() {
    assert!(!by_pairs("rows = s32[3,1] constant({{0}, {1}, {1}})"));
    assert!(!by_pairs("rows = s32[3,1] iota(), iota_dimension=1"));
    assert!(!by_pairs("rows = negate(y)"));
    let wide = "w = f32[3,2] broadcast(u), dimensions={0}  s = scatter(base, y, w)";
    assert!(!is_rewritten(wide, &format!("update_window_dims={{1}}, {BATCHED}")));
}
