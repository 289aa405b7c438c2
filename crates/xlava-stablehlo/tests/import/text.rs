//! What JAX does not write, but people and other frameworks do.

use xlava_hlo::Op;

use crate::import;

/// The results of a function of no arguments whose body is `body`.
#[track_caller]
fn results(body: &str, after: &str) -> String {
    let results = xlava_eval::evaluate(&import(format!("func.func @f() {{ {body} }}\n{after}")), &[]).unwrap();
    results.leaves().map(|result| format!("{result:?}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn constants_in_every_notation() {
    let cases = [
        ("dense<[[1, -2], [0x10, 255]]> : tensor<2x2xi8>", "s8[2,2] {1, -2, 16, -1}"),
        ("dense<[0x7F800000, -1.5e+00, 2.0]> : tensor<3xf32>", "f32[3] {inf, -1.5, 2.0}"),
        ("dense<(1.0, -2.0)> : tensor<2xcomplex<f32>>", "c64[2] {(1.0, -2.0), (1.0, -2.0)}"),
        (r#"dense<"0x0100FFFF"> : tensor<2xui16>"#, "u16[2] {1, 65535}"),
        (r#"dense<"0x05"> : tensor<3xi1>"#, "pred[3] {1, 0, 1}"),
        (r#"dense<"0x010001"> : tensor<3xi1>"#, "pred[3] {1, 0, 1}"),
        ("dense<true> : tensor<2xi1>", "pred[2] {1, 1}"),
        ("dense<> : tensor<2x0xf32>", "f32[2,0] {}"),
        ("dense<0.5> : tensor<f8E4M3FN>", "f8e4m3fn[] {0.5}"),
        ("dense_resource<weights> : tensor<2xi16>", "s16[2] {3, 4}"),
    ];
    let resources = "{-#\n dialect_resources: {\n builtin: {\n weights: \"0x0200000003000400\"\n }\n }\n#-}";
    for (constant, expected) in cases {
        assert_eq!(results(&format!("%0 = stablehlo.constant {constant}  return %0"), resources), expected);
    }
    let saved = resources.replace(' ', "\t").replace('\n', "\r\n");
    assert_eq!(results(&format!("%0 = stablehlo.constant {}  return %0", cases[9].0), &saved), cases[9].1);
}

#[test]
fn a_dot_keeps_its_algorithm() {
    for (factor, products, expected) in
        [("bf16", 1, "dot_bf16_bf16_f32"), ("tf32", 3, "dot_tf32_tf32_f32_x3"), ("f16", 5, "unset")]
    {
        let module = import(format!(
            "func.func @f(%x: tensor<2xf32>) {{
               %0 = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0], algorithm = <
                 lhs_precision_type = {factor}, rhs_precision_type = {factor}, accumulation_type = f32,
                 lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = {products},
                 allow_imprecise_accumulation = false> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
               return %0
             }}"
        ));
        let Op::Dot(dot) = &module.entry()[module.entry().root()].op else { panic!("{module}") };
        assert_eq!(dot.algorithm.name(), expected);
    }
}

#[test]
fn a_splat_takes_no_memory() {
    let module =
        import("func.func @f() { %0 = stablehlo.constant dense<1.0> : tensor<1000000x1000000xf32>  return %0 }");
    assert!(matches!(module.entry()[module.entry().root()].op, Op::Broadcast { .. }));
}

#[test]
fn a_reducer_may_be_wider_than_its_operands_and_use_outer_constants() {
    let body = "
        %x = stablehlo.constant dense<[100, 100, 100]> : tensor<3xi8>
        %zero = stablehlo.constant dense<0> : tensor<i8>
        %limit = stablehlo.constant dense<250> : tensor<i32>
        %0 = stablehlo.reduce(%x init: %zero) across dimensions = [0] : (tensor<3xi8>, tensor<i8>) -> tensor<i32>
          reducer(%a: tensor<i32>, %b: tensor<i32>) {
            %sum = stablehlo.add %a, %b : tensor<i32>
            %0 = stablehlo.minimum %sum, %limit : tensor<i32>
            stablehlo.return %0 : tensor<i32>
          }
        return %0 : tensor<i32>";
    assert_eq!(results(body, ""), "s32[] {250}");
}

#[test]
fn tuples_composites_and_the_older_ops() {
    let body = r#"
        %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
        %rows = stablehlo.broadcast %x, sizes = [3] : (tensor<2xi32>) -> tensor<3x2xi32>
        %product = stablehlo.dot %rows, %x, precision = [] : (tensor<3x2xi32>, tensor<2xi32>) -> tensor<3xi32>
        %pair = stablehlo.tuple %x, %product : tuple<tensor<2xi32>, tensor<3xi32>>
        %second = stablehlo.get_tuple_element %pair[1] : (tuple<tensor<2xi32>, tensor<3xi32>>) -> tensor<3xi32>
        %sum = chlo.broadcast_add %rows, %second {broadcast_dimensions = array<i64: 0>}
          : (tensor<3x2xi32>, tensor<3xi32>) -> tensor<3x2xi32>
        %0 = stablehlo.composite "my.negate" %x {decomposition = @negate} : (tensor<2xi32>) -> tensor<2xi32>
        return %sum, %0 : tensor<3x2xi32>, tensor<2xi32>"#;
    let negate = "func.func private @negate(%x: tensor<2xi32>) -> tensor<2xi32> {
        %0 = stablehlo.negate %x : tensor<2xi32>  func.return %0 : tensor<2xi32> }";
    assert_eq!(results(body, negate), "s32[3,2] {6, 7, 6, 7, 6, 7} s32[2] {-1, -2}");
}

#[test]
fn transfers_and_custom_calls_take_the_forms_that_xla_gives_them() {
    let module = import(
        r#"func.func @main(%x: tensor<2xf32> {jax.buffer_donor = true}, %t: !stablehlo.token) {
          %0 = "stablehlo.send"(%x, %t) <{channel_handle = #stablehlo.channel_handle<handle = 7, type = 2>,
            is_host_transfer = true}> : (tensor<2xf32>, !stablehlo.token) -> !stablehlo.token
          %1:2 = "stablehlo.recv"(%0) <{channel_handle = #stablehlo.channel_handle<handle = 8, type = 3>,
            is_host_transfer = true}> : (!stablehlo.token) -> (tensor<2xf32>, !stablehlo.token)
          %2:2 = "stablehlo.infeed"(%1#1) : (!stablehlo.token) -> (tensor<i32>, !stablehlo.token)
          %3 = "stablehlo.outfeed"(%2#0, %2#1) : (tensor<i32>, !stablehlo.token) -> !stablehlo.token
          %4 = stablehlo.custom_call @"my call"(%1#0) {has_side_effect = true, api_version = 4 : i32,
            backend_config = {count = 3 : i32, name = "a\22", sizes = array<i64: 1, 2>},
            output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0,
            operand_tuple_indices = []>]} : (tensor<2xf32>) -> tensor<2xf32>
          return %4, %3 : tensor<2xf32>, !stablehlo.token
        }"#,
    );
    let find = |name: &str| module.entry().instructions().iter().find(|it| it.op.name() == name).unwrap();
    assert_eq!((&find("send-done").op, &find("recv").op), (&Op::SendDone { channel: 7 }, &Op::Recv { channel: 8 }));
    assert_eq!(find("recv-done").shape.to_string(), "(f32[2], token[])");
    assert_eq!(find("infeed").shape.to_string(), "((s32[]), token[])");
    let Op::CustomCall(call) = &find("custom-call").op else { unreachable!() };
    assert_eq!(
        str::from_utf8(&call.backend_config),
        Ok(r#"{count = 3 : i32, name = "a\22", sizes = array<i64: 1, 2>}"#)
    );
    assert!(call.target == "my call" && call.has_side_effect && call.output_to_operand_aliasing.len() == 1);
    assert_eq!(module.donors.len(), 1);
}

#[test]
fn names_may_be_in_any_script() {
    let module = import(
        r#"func.func @modèle(%é: tensor<f32> loc("p['\E9\87\8Dみ']")) {
          %0 = stablehlo.abs %é : tensor<f32> loc("données/é.py":3:1)
          return %0 }"#,
    );
    let [parameter, abs] = module.entry().instructions() else { panic!("{module}") };
    assert_eq!((&*parameter.name, abs.metadata.source_file.as_deref()), ("p_重み", Some("données/é.py")));
}

#[test]
fn top_k_takes_the_smallest_if_asked() {
    for (option, expected) in [("", "s32[1] {7} s32[1] {2}"), (", largest = false", "s32[1] {4} s32[1] {1}")] {
        let body = format!(
            "%x = stablehlo.constant dense<[5, 4, 7]> : tensor<3xi32>
            %0:2 = stablehlo.custom_call @mhlo.topk(%x) {{mhlo.attributes = {{k = 1{option}}}}}
              : (tensor<3xi32>) -> (tensor<1xi32>, tensor<1xi32>)
            return %0#0, %0#1"
        );
        assert_eq!(results(&body, ""), expected);
    }
}
