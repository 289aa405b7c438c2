use xlava::eval::{Tolerance, compare};
use xlava::{ArrayShape, Literal, read_module, read_module_for};

use crate::{client, vector};

#[test]
fn the_content_tells_hlo_from_stablehlo() {
    let hlo = "ENTRY main { x = f32[2] parameter(0)  ROOT y = f32[2] negate(x) }";
    let stablehlo = "func.func @main(%x: tensor<?xf32>) { %y = stablehlo.negate %x : tensor<?xf32>  return %y }";
    let client = client();
    for text in [hlo, stablehlo] {
        let negate = client.compile(&read_module_for(text.as_bytes(), &[[2]]).unwrap()).unwrap();
        assert_eq!(client.run(&negate, [&vector(&[1.0f32, -2.0])]).unwrap(), [vector(&[-1.0f32, 2.0])]);
    }
    let latin_1 = read_module(b"// gr\xf6\xdfe").unwrap_err().to_string();
    assert!(latin_1.contains("this is not a program") && latin_1.contains("UTF-8"), "{latin_1}");
}

#[test]
fn line_ends_marks_tabs_comments_and_foreign_names_change_nothing() {
    let hlo = "// größe\nHloModule model\n/* 配列 */ ENTRY main {\n  x = f32[2] parameter(0) // é\n  \
               ROOT y = f32[2] negate(x), metadata={op_name=\"配列\"}\n}\n";
    let stablehlo = "// größe\nfunc.func @main(%x: tensor<2xf32> loc(\"größe\")) -> tensor<2xf32> {\n  \
                     %y = stablehlo.negate %x : tensor<2xf32> // é\n  return %y : tensor<2xf32>\n}\n";
    let client = client();
    for text in [hlo, stablehlo] {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n").replace("  ", "\t"));
        let negate = client.compile_text(&saved).unwrap();
        assert_eq!(client.run(&negate, [&vector(&[1.0f32, -2.0])]).unwrap(), [vector(&[-1.0f32, 2.0])]);
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let utf_16 = Vec::from_iter(saved.encode_utf16().flat_map(unit));
            assert_eq!(read_module(&utf_16).unwrap().to_string(), read_module(text.as_bytes()).unwrap().to_string());
        }
    }
}

/// `qr`, `eigh`, `svd`, `solve`, `det` and `cholesky`, as JAX exports them for the CPU.
#[test]
fn exported_linear_algebra_agrees_with_numpy() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../xlava-stablehlo/tests/programs/linear_algebra");
    let [program, values] = ["export", "values"].map(|kind| std::fs::read(format!("{path}.{kind}")).unwrap());
    let (client, module, mut rest) = (client(), read_module(&program).unwrap(), &values[..]);
    let mut next =
        |shape: &ArrayShape| Literal::from_bytes(shape.clone(), rest.split_off(..shape.byte_size()).unwrap()).unwrap();
    let arguments: Vec<_> = module.entry().parameter_shapes().map(|it| next(it.as_array().unwrap())).collect();
    for (number, actual) in client.run(&client.compile(&module).unwrap(), &arguments).unwrap().iter().enumerate() {
        let outcome = compare(actual, &next(actual.shape()), Tolerance { relative: 1e-5, absolute: 1e-5 });
        outcome.unwrap_or_else(|mismatch| panic!("result {number}: {mismatch}"));
    }
    assert!(rest.is_empty());
}
