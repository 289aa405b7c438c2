use std::path::Path;

use xlava_target::{MatrixInput, MatrixUnits};

use super::*;
use crate::{ClientOptions, Code, DiskCache, ElementType, Literal, Module, Schedules};

const SIDE: usize = 64;
const SQUARE: &str = "ENTRY main {
  x = f32[64,64] parameter(0)
  narrow = f16[64,64] convert(x)
  ROOT y = f32[64,64] dot(narrow, narrow), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}";

/// A client that checks its device's matrices as it would a GPU's.
fn checking_client(cache: &Path) -> Client {
    let options = ClientOptions::default().schedules(Schedules::Gpu).disk_cache(DiskCache::new(cache));
    let mut client = Client::with_options(&options).unwrap();
    client.matrix_checks.is_on = true;
    client
}

fn f16_forms(client: &Client) -> Vec<MatrixUnit> {
    let forms = Vec::from_iter(client.device().matrices.iter().filter(|form| form.input == MatrixInput::F16));
    if forms.is_empty() {
        // Written past the test harness, which would hide it.
        let note = format!("note: {} has no f16 matrices, so their check is not tested\n", client.device().name);
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    forms
}

/// Compiles a product, checks its result, and tells whether it used matrices.
fn squares_with_matrices(client: &Client) -> bool {
    let executable = client.compile_text(SQUARE).unwrap();
    let filled = |value: f32| Literal::from_slice([SIDE, SIDE], &[value; SIDE * SIDE]).unwrap();
    assert_eq!(client.run(&executable, [&filled(3.0)]).unwrap(), [filled(9.0 * SIDE as f32)]);
    executable.program().features().matrices != MatrixUnits::default()
}

fn must_not_run() -> Result<(), Failure> {
    panic!("the form was checked again")
}

/// The check on a driver whose matrices keep their sums in f16.
fn check_with_narrow_sums(client: &Client, form: MatrixUnit) -> Result<(), Failure> {
    let device = client.executor().device();
    let rounding = "rounded = reduce-precision(second), exponent_bits=8, mantissa_bits=10
        ROOT both = tuple(first, rounded)";
    let text =
        probe::products(ElementType::F16, ElementType::F32).replace("ROOT both = tuple(first, second)", rounding);
    let mut probe = Probe::new(form, device.target())?;
    probe.with_matrices = probe::compile(&text, device.target(), probe.with_matrices.features().matrices)?;
    probe.run(device)
}

#[test]
fn every_form_of_every_named_target_has_a_probe_that_uses_it() {
    for target in Target::names().filter_map(Target::named) {
        for form in target.features.matrices.iter() {
            let probe = Probe::new(form, &target).unwrap();
            assert_eq!(Vec::from_iter(probe.with_matrices.features().matrices.iter()), [form]);
        }
    }
}

#[test]
fn a_right_form_is_checked_when_first_used_and_remembered() {
    let cache = tempfile::tempdir().unwrap();
    let client = checking_client(cache.path());
    client.compile_text("ENTRY main { x = f16[8] parameter(0)  ROOT y = add(x, x) }").unwrap();
    assert!(client.matrix_checks.faults().is_empty());

    let Some(&form) = f16_forms(&client).first() else { return };
    assert!(squares_with_matrices(&client));
    assert_eq!(*client.matrix_checks.faults(), HashMap::from([(form, None)]));
    assert_eq!(checking_client(cache.path()).fault_of(form, must_not_run), None);
}

#[test]
fn a_form_that_disagrees_is_left_unused_and_refused_in_compiled_programs() {
    let cache = tempfile::tempdir().unwrap();
    let first = checking_client(cache.path());
    let forms = f16_forms(&first);
    for &form in &forms {
        let fault = first.fault_of(form, || check_with_narrow_sums(&first, form)).unwrap();
        assert!(fault.contains("disagrees with the plain path"), "{fault}");
    }
    assert!(!squares_with_matrices(&first));

    // A later client learns of the fault from the disk, once it has compiled a program with the form.
    let later = checking_client(cache.path());
    assert!(!squares_with_matrices(&later));

    let Some(form) = forms.first() else { return };
    let compiled = xlava_compiler::compile(&Module::parse(SQUARE).unwrap(), later.target(), &Default::default());
    let error = later.load(compiled.unwrap()).unwrap_err();
    assert_eq!(error.code(), Code::FailedPrecondition);
    assert!(error.to_string().contains(&format!("uses {form} cooperative matrices")), "{error}");
}

#[test]
fn a_check_that_could_not_run_is_tried_again_by_the_next_program() {
    let cache = tempfile::tempdir().unwrap();
    let form = Target::named("amd-rdna4").unwrap().features.matrices.best(MatrixInput::Bf16).unwrap();
    let client = checking_client(cache.path());
    let fault = client.fault_of(form, || Err(Error::Mismatch("no memory".into()).into()));
    assert_eq!(fault.as_deref(), Some("they could not be checked (no memory)"));
    assert_eq!(client.fault_of(form, || Ok(())), None);
    assert_eq!(client.fault_of(form, must_not_run), None);
}
