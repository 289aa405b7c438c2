use xlava_eval::{Tolerance, compare, evaluate};
use xlava_hlo::{Module, Op};
use xlava_shape::{ArrayShape, Literal};
use xlava_stablehlo::{Format, import_for};

use crate::{import, read};

const TOUR: &[&str] = &[
    "tour.mlir",
    "tour.generic.mlir",
    "tour.1.0.0.mlirbc",
    "tour.1.9.0.mlirbc",
    "tour.1.17.0.mlirbc",
    "tour.1.25.3.mlirbc",
];

/// Runs a program on the arguments that were stored with it, and compares with the results that were.
fn check(file: &str, module: &Module, relative: f64, absolute: f64) {
    let values = read(&format!("{}.values", file.split('.').next().unwrap()));
    let mut rest = &values[..];
    let mut next =
        |shape: &ArrayShape| Literal::from_bytes(shape.clone(), rest.split_off(..shape.byte_size()).unwrap()).unwrap();
    let arguments: Vec<_> = module.entry().parameter_shapes().map(|it| next(it.as_array().unwrap()).into()).collect();
    for (number, actual) in evaluate(module, &arguments).unwrap().leaves().enumerate() {
        let outcome = compare(actual, &next(actual.shape()), Tolerance { relative, absolute });
        outcome.unwrap_or_else(|mismatch| panic!("{file}, result {number}: {mismatch}"));
    }
    assert!(rest.is_empty(), "{file} has too few results");
}

#[test]
fn every_form_and_version_agrees_with_jax() {
    for file in TOUR {
        check(file, &import(read(file)), 1e-5, 1e-5);
    }
}

#[test]
fn names_locations_and_donations_are_kept() {
    let script = String::from_utf8(read("make.py")).unwrap();
    let line = script.lines().position(|line| line.contains("lax.conv_general_dilated(")).unwrap() + 1;
    for file in TOUR.iter().filter(|file| !file.contains("generic")) {
        let module = import(read(file));
        let entry = module.entry();
        let names: Vec<_> = entry.parameters().iter().map(|&id| entry[id].name.as_str()).collect();
        assert_eq!((module.name.as_str(), &names[..]), ("jit_tour", &["state_weights", "image", "picks"][..]));
        let aliases: Vec<_> = module.aliases.iter().map(|alias| (alias.output.to_vec(), alias.parameter)).collect();
        assert_eq!(aliases, [(vec![0], 0)], "{file}");

        let place = &entry.instructions().iter().find(|it| matches!(it.op, Op::Convolution(_))).unwrap().metadata;
        assert_eq!(place.op_name.as_deref(), Some("jit(tour)/conv_general_dilated"), "{file}");
        assert_eq!((place.source_file.as_deref(), place.source_line), (Some("make.py"), Some(line as u32)), "{file}");
    }
}

#[test]
fn text_as_people_save_it_is_the_same_program() {
    for file in ["tour.mlir", "tour.generic.mlir", "sharded.mlir"] {
        let text = String::from_utf8(read(file)).unwrap();
        // Every other piece is within quotes.
        let piece = |(number, piece): (usize, &str)| piece.replace(' ', if number % 2 == 0 { "\t" } else { " " });
        let tabbed = text.split('"').enumerate().map(piece).collect::<Vec<_>>().join("\"");
        let saved = format!("\u{feff}// é\r\n{}", tabbed.replace('\n', " // \"}>\r\n"));
        assert_eq!(import(saved).to_string(), import(text).to_string(), "{file}");
    }
}

#[test]
fn shardings_over_one_device_change_nothing() {
    for file in ["sharded.mlir", "sharded.generic.mlir", "sharded.1.25.3.mlirbc"] {
        check(file, &import(read(file)), 1e-6, 0.0);
    }
}

#[test]
fn symbolic_dimensions_follow_from_the_inputs() {
    let file = read("polymorphic.export");
    check("polymorphic", &import_for(&file, &[&[5, 2][..], &[7]]).unwrap(), 1e-5, 1e-6);
    let larger = import_for(&file, &[&[100, 2][..], &[102]]).unwrap();
    assert_eq!(larger.entry().result_shape().get(&[1]).unwrap().to_string(), "f32[149,3]");
}

#[test]
fn inputs_must_meet_an_exports_assertions() {
    let cases: [(&[&[usize]], &str); 4] = [
        (&[], "parameter 0 (`arg0`): f32[?,2] has a symbolic dimension"),
        (&[&[5, 3], &[7]], "expected f32[?,2], but the input has the dimensions [5, 3]"),
        (&[&[5, 2], &[8]], "args[1].shape[0] (= 8) and the specification 'b + 2' (= 7)"),
        (&[&[1, 2], &[3]], "Expected 'b - 2' to be greater or equal to 0, but found -1"),
    ];
    for (inputs, expected) in cases {
        let message = import_for(&read("polymorphic.export"), inputs).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_export_takes_all_its_inputs_and_picks_a_platform() {
    check("platforms", &import(read("platforms.export")), 0.0, 0.0);
}

#[test]
fn special_functions_agree_with_scipy() {
    check("special_f32", &import(read("special_f32.mlir")), 1e-5, 0.0);
    check("special_f64", &import(read("special_f64.mlir")), 5e-14, 0.0);
}

#[test]
fn exact_functions_are_exact() {
    for file in ["exact_f16.mlir", "exact_f32.mlir", "exact_f64.mlir", "exact_i8.mlir", "exact_i64.mlir"] {
        check(file, &import(read(file)), 0.0, 0.0);
    }
}

#[test]
fn the_content_tells_the_format() {
    let formats = ["tour.1.0.0.mlirbc", "tour.mlir", "tour.generic.mlir", "platforms.export", "tour.values"];
    let expected = [Some(Format::Bytecode), Some(Format::Text), Some(Format::Text), Some(Format::Export), None];
    assert_eq!(formats.map(|file| Format::of(&read(file))), expected);
    assert_eq!([&b"// A comment\nHloModule m"[..], b"ENTRY main {", b""].map(Format::of), [None; 3]);
}
