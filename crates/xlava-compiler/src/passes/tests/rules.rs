use insta::assert_snapshot;
use xlava_hlo::Module;
use xlava_shape::{ElementType::F32, Shape};

use crate::passes::{canonicalize, normalize, optimize};

const SUM: &str = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }";

/// Optimises an entry with the given instructions, which may use the reducer `sum`.
fn check(instructions: &str) -> String {
    let text = super::check(optimize, &format!("{SUM} main {{ {instructions} }}"));
    text[text.find("ENTRY").unwrap()..].to_owned()
}

#[test]
fn identities_hold_for_every_float_or_are_left_alone() {
    assert_snapshot!(check(
        "x = f32[] parameter(0)  zero = f32[] constant(0)  one = f32[] constant(1)  two = f32[] constant(2)
         three = f32[] constant(3)  low = f32[] constant(-inf)
         a = multiply(one, x)  b = subtract(a, zero)  c = maximum(low, b)  d = negate(c)  same = negate(d)
         plus_zero = add(same, zero)  times_zero = multiply(x, zero)  equal = compare(x, x), direction=EQ
         half = divide(x, two)  third = divide(x, three)  square = power(x, two)
         all = tuple(same, plus_zero, times_zero, equal, half, third, square)"
    ), @r"
    ENTRY main {
      x = f32[] parameter(0)
      zero = f32[] constant(0)
      three = f32[] constant(3)
      plus_zero = f32[] add(x, zero)
      times_zero = f32[] multiply(x, zero)
      equal = pred[] compare(x, x), direction=EQ
      constant = f32[] constant(0.5)
      multiply = f32[] multiply(x, constant)
      third = f32[] divide(x, three)
      multiply.1 = f32[] multiply(x, x)
      ROOT all = (f32[], f32[], f32[], pred[], f32[], f32[], f32[]) tuple(x, plus_zero, times_zero, equal, multiply, third, multiply.1)
    }
    ");
}

#[test]
fn only_conversions_that_lose_nothing_are_skipped() {
    assert_snapshot!(check(
        "h = bf16[3] parameter(0)  x = f32[3] parameter(1)
         wide = f32[3] convert(h)  back = bf16[3] convert(wide)
         narrow = bf16[3] convert(x)  rounded = f32[3] convert(narrow)
         all = tuple(back, rounded)"
    ), @r"
    ENTRY main {
      h = bf16[3] parameter(0)
      x = f32[3] parameter(1)
      narrow = bf16[3] convert(x)
      rounded = f32[3] convert(narrow)
      ROOT all = (bf16[3], f32[3]) tuple(h, rounded)
    }
    ");
}

#[test]
fn kept_dimensions_vanish_into_broadcasts_and_work_moves_before_them() {
    assert_snapshot!(check(
        "x = f32[4,6] parameter(0)  zero = f32[] constant(0)  six = f32[] constant(6)
         total = reduce(x, zero), dimensions={1}, to_apply=sum
         column = f32[4,1] reshape(total)  count = f32[4,1] broadcast(six), dimensions={}  mean = divide(column, count)
         same = f32[4,1] broadcast(mean), dimensions={0,1}  flat = f32[4] reshape(same)
         wide = f32[4,2,3] broadcast(flat), dimensions={0}  matrix = f32[4,6] reshape(wide)
         scale = exponential(matrix)  y = multiply(x, scale)"
    ), @r"
    ENTRY main {
      x = f32[4,6] parameter(0)
      zero = f32[] constant(0)
      six = f32[] constant(6)
      total = f32[4] reduce(x, zero), dimensions={1}, to_apply=sum
      broadcast = f32[4] broadcast(six), dimensions={}
      mean = f32[4] divide(total, broadcast)
      scale = f32[4] exponential(mean)
      broadcast.1 = f32[4,6] broadcast(scale), dimensions={0}
      ROOT y = f32[4,6] multiply(x, broadcast.1)
    }
    ");
}

#[test]
fn slices_see_through_slices_concatenations_and_padding() {
    assert_snapshot!(check(
        "x = f32[8] parameter(0)  y = f32[9] parameter(1)  zero = f32[] constant(0)  far = s32[] constant(99)
         joined = concatenate(x, y), dimensions={0}  padded = pad(joined, zero), padding=2_0
         tail = dynamic-slice(padded, far), dynamic_slice_sizes={7}  odd = slice(tail), slice={[1:7:2]}
         head = slice(joined), slice={[0:8]}  all = tuple(odd, head)"
    ), @r"
    ENTRY main {
      x = f32[8] parameter(0)
      y = f32[9] parameter(1)
      odd = f32[3] slice(y), slice={[3:8:2]}
      ROOT all = (f32[3], f32[8]) tuple(odd, x)
    }
    ");
}

#[test]
fn transposes_fold_into_products_and_reductions() {
    assert_snapshot!(check(
        "x = f32[3,2] parameter(0)  y = f32[4,3] parameter(1)  zero = f32[] constant(0)
         xt = transpose(x), dimensions={1,0}  yt = transpose(y), dimensions={1,0}
         product = dot(xt, yt), lhs_contracting_dims={1}, rhs_contracting_dims={0}
         flipped = transpose(product), dimensions={1,0}
         rows = reduce(xt, zero), dimensions={1}, to_apply=sum  all = tuple(flipped, rows)"
    ), @r"
    ENTRY main {
      x = f32[3,2] parameter(0)
      y = f32[4,3] parameter(1)
      zero = f32[] constant(0)
      dot = f32[4,2] dot(y, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      rows = f32[2] reduce(x, zero), dimensions={0}, to_apply=sum
      ROOT all = (f32[4,2], f32[2]) tuple(dot, rows)
    }
    ");
}

#[test]
fn constants_fold_but_broadcasts_and_iotas_are_never_written_out() {
    assert_snapshot!(check(
        "a = s32[3] constant({1, 2, 3})  twos = s32[3] constant({2, 2, 2})  folded = multiply(a, twos)
         wide = s32[50,3] broadcast(a), dimensions={1}  doubled = add(wide, wide)
         ramp = s32[3] iota(), iota_dimension=0  shifted = add(ramp, twos)
         zero = s32[] constant(0)  grown = pad(a, zero), padding=0_100
         all = tuple(folded, doubled, shifted, grown)"
    ), @r"
    ENTRY main {
      a = s32[3] constant({1, 2, 3})
      twos = s32[] constant(2)
      broadcast = s32[3] broadcast(twos), dimensions={}
      constant = s32[3] constant({2, 4, 6})
      broadcast.1 = s32[50,3] broadcast(constant), dimensions={1}
      ramp = s32[3] iota(), iota_dimension=0
      shifted = s32[3] add(ramp, broadcast)
      zero = s32[] constant(0)
      grown = s32[103] pad(a, zero), padding=0_100
      ROOT all = (s32[3], s32[50,3], s32[3], s32[103]) tuple(constant, broadcast.1, shifted, grown)
    }
    ");
}

#[test]
fn equal_work_merges_unless_a_barrier_hides_it() {
    let other = SUM.replace("sum", "other");
    assert_snapshot!(super::check(optimize, &format!(
        "{SUM} {other} main {{
           x = f32[3] parameter(0)  z = f32[] constant(0)  z2 = f32[] constant(0)  negative = f32[] constant(-0)
           a = reduce(x, z), dimensions={{0}}, to_apply=sum  b = reduce(x, z2), dimensions={{0}}, to_apply=other
           c = opt-barrier(a)  d = opt-barrier(b)  all = tuple(c, d, negative) }}"
    )), @r"
    sum {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT c = f32[] add(a, b)
    }
    ENTRY main {
      x = f32[3] parameter(0)
      z = f32[] constant(0)
      negative = f32[] constant(-0)
      a = f32[] reduce(x, z), dimensions={0}, to_apply=sum
      c = f32[] opt-barrier(a)
      d = f32[] opt-barrier(a)
      ROOT all = (f32[], f32[], f32[]) tuple(c, d, negative)
    }
    ");
}

#[test]
fn side_effects_are_neither_merged_nor_dropped() {
    assert_snapshot!(check(
        r#"low = f32[] constant(0)  high = f32[] constant(1)
           a = f32[2] rng(low, high), distribution=rng_uniform  b = f32[2] rng(low, high), distribution=rng_uniform
           logged = f32[] custom-call(a), custom_call_target="log", custom_call_has_side_effect=true
           unused = f32[] custom-call(a), custom_call_target="pure"
           difference = subtract(a, b)"#
    ), @r#"
    ENTRY main {
      low = f32[] constant(0)
      high = f32[] constant(1)
      a = f32[2] rng(low, high), distribution=rng_uniform
      b = f32[2] rng(low, high), distribution=rng_uniform
      logged = f32[] custom-call(a), custom_call_target="log", custom_call_has_side_effect=true
      ROOT difference = f32[2] subtract(a, b)
    }
    "#);
}

#[test]
fn nothing_computes_on_an_empty_array_even_without_optimisation() {
    let main = "main {
        e = f32[0,3] parameter(0)  x = f32[2,3] parameter(1)  one = f32[] constant(1)  i = s32[] constant(0)
        none = s32[2,0] parameter(2)  n = negate(e)
        r = reduce(n, one), dimensions={0}, to_apply=sum
        d = dot(n, n), lhs_contracting_dims={0}, rhs_contracting_dims={0}
        c = concatenate(n, x, x), dimensions={0}  u = dynamic-update-slice(x, n, i, i)  p = pad(n, one), padding=1_1x0_0
        g = gather(x, none), offset_dims={1}, collapsed_slice_dims={0}, index_vector_dim=1, slice_sizes={1,3}
        s = scatter(x, none, g), update_window_dims={1}, inserted_window_dims={0}, index_vector_dim=1, to_apply=sum
        all = tuple(n, r, d, c, u, p, s) }";
    assert_snapshot!(super::check(normalize, &format!("{SUM} {main}")), @r"
    sum {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT c = f32[] add(a, b)
    }
    ENTRY main {
      e = f32[0,3] parameter(0)
      x = f32[2,3] parameter(1)
      none = s32[2,0] parameter(2)
      one = f32[] constant(1)
      i = s32[] constant(0)
      constant = f32[0,3] constant({})
      broadcast = f32[3] broadcast(one), dimensions={}
      constant.1 = f32[] constant(0)
      broadcast.1 = f32[3,3] broadcast(constant.1), dimensions={}
      c = f32[4,3] concatenate(x, x), dimensions={0}
      broadcast.2 = f32[2,3] broadcast(one), dimensions={}
      broadcast.3 = s32[2,1] broadcast(i), dimensions={}
      reshape = f32[2,3,1] reshape(x)
      g = f32[2,3] gather(reshape, broadcast.3), offset_dims={1}, collapsed_slice_dims={0,2}, start_index_map={2}, index_vector_dim=1, slice_sizes={1,3,1}
      s = f32[2,3,1] scatter(reshape, broadcast.3, g), update_window_dims={1}, inserted_window_dims={0,2}, scatter_dims_to_operand_dims={2}, index_vector_dim=1, to_apply=sum
      reshape.1 = f32[2,3] reshape(s)
      ROOT all = (f32[0,3], f32[3], f32[3,3], f32[4,3], f32[2,3], f32[2,3], f32[2,3]) tuple(constant, broadcast, broadcast.1, c, x, broadcast.2, reshape.1)
    }
    ");
}

#[test]
fn a_very_long_chain_neither_recurses_nor_stalls() {
    let mut module = Module::build("chain", |b| {
        let x = b.parameter(Shape::array(F32, [2]));
        (0..10_000).fold(x, |x, _| b.concatenate(&[x, x.slice_in(0, 0..1).tanh()], 0).reshape([x.dims()[0] + 1]))
    })
    .unwrap();
    canonicalize(&mut module).unwrap();
    optimize(&mut module);
    module.verify().unwrap();
    assert!(module.entry().len() <= 30_001);
}

#[test]
fn a_scatter_of_one_window_at_a_known_place_is_an_update() {
    let is_update = |start: &str| {
        let text = super::check(
            optimize,
            &format!(
                "replace {{ a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }}
                 main {{ x = f32[4,5,6] parameter(0)  y = f32[2,6] parameter(1)  at = s32[2] constant({{{start}}})
                   z = f32[4,5,6] scatter(x, at, y), update_window_dims={{0,1}}, inserted_window_dims={{1}},
                     scatter_dims_to_operand_dims={{1,0}}, index_vector_dim=0, to_apply=replace }}"
            ),
        );
        text.contains("dynamic-update-slice") && !text.contains("scatter")
    };
    assert_eq!(["4,2", "1,1", "0,3", "5,0", "-1,0"].map(is_update), [true, true, false, false, false]);
}
