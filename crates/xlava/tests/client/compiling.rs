//! The compilation cache, program handles and targets.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use xlava::{
    Client, ClientOptions, Code, CustomCall, DeviceOptions, ElementType, ExecuteOptions, Literal, Module, Schedules,
    Shape, Target,
};

use crate::{client, vector};

fn scale(factor: i32) -> Module {
    Module::build("scale", |b| b.parameter(Shape::array(ElementType::S32, [2])) * factor).unwrap()
}

#[test]
fn equal_modules_share_one_compilation_among_threads() {
    let client = client();
    let compile = |factor| client.compile(&scale(factor)).unwrap();
    let programs = std::thread::scope(|scope| {
        [3, 3, 3, 4].map(|it| scope.spawn(move || compile(it))).map(|it| it.join().unwrap())
    });
    assert!(Arc::ptr_eq(&programs[0], &programs[1]) && Arc::ptr_eq(&programs[0], &programs[2]));
    assert_eq!((client.cache_info().misses, client.cache_info().hits), (2, 2));
    assert_eq!(client.run(&programs[0], [&vector(&[1, 2])]).unwrap(), [vector(&[3, 6])]);
    assert_eq!(client.run(&programs[3], [&vector(&[1, 2])]).unwrap(), [vector(&[4, 8])]);
}

#[test]
fn programs_share_the_kernels_that_they_have_in_common() {
    let built = Arc::new(AtomicUsize::new(0));
    let counter = built.clone();
    let device = DeviceOptions::default().inject_faults(move |call| {
        counter.fetch_add(usize::from(call == "vkCreateComputePipelines"), Ordering::Relaxed);
        None
    });
    let client = Client::with_options(&ClientOptions::default().device(device)).unwrap();
    let load = |factor| {
        let program = xlava::compiler::compile(&scale(factor), client.target(), &Default::default()).unwrap();
        (client.load(program).unwrap(), built.load(Ordering::Relaxed))
    };
    let programs = [3, 3, 4].map(load);
    assert_eq!(programs.each_ref().map(|(_, built)| *built), [1, 1, 2]);
    let [first, (second, _), _] = programs;
    drop(first);
    assert_eq!(client.run(&second, [&vector(&[1, 2])]).unwrap(), [vector(&[3, 6])]);
    drop(second);
    assert_eq!(load(3).1, 3, "a kernel outlived its programs");
}

#[test]
fn aliases_are_part_of_what_the_cache_compares() {
    let (client, mut aliased) = (client(), scale(3));
    aliased.aliases.push(Default::default());
    let counts = [scale(3), aliased].map(|module| client.compile(&module).unwrap().signature().aliases.len());
    assert_eq!(counts, [0, 1]);
}

#[test]
fn a_program_stays_cached_while_it_has_a_handle() {
    let client = Client::with_options(&ClientOptions::default().cache_capacity(1)).unwrap();
    let (handles, misses) =
        (client.handles(), |factor| client.compile(&scale(factor)).map(|_| client.cache_info().misses));
    let (program, signature) = client.compile_to_handle(&scale(2)).unwrap();
    assert_eq!(signature.result.to_string(), "s32[2]");
    assert_eq!([3, 2].map(|factor| misses(factor).unwrap()), [2, 2]);

    let input = handles.allocate(&vector(&[5, 6]).into()).unwrap();
    let executed = handles.execute(program, &[input], &ExecuteOptions::default().release_program(true)).unwrap();
    assert_eq!(handles.read(executed.handles[0]).unwrap(), vector(&[10, 12]).into());
    assert_eq!(handles.release_program(program).unwrap_err().code(), Code::NotFound);
    assert_eq!([4, 2].map(|factor| misses(factor).unwrap()), [3, 4]);
}

#[test]
fn a_failure_is_not_cached() {
    let (client, text) = (client(), r#"ENTRY main { ROOT x = u32[] custom-call(), custom_call_target="seven" }"#);
    let error = client.compile_text(text).unwrap_err();
    assert!(error.code() == Code::NotFound && error.to_string().contains("`seven`"), "{error}");
    client.register("seven", CustomCall::closure(|call| Ok(call.stream.fill(&call.results[0].buffer, 7)?))).unwrap();
    assert_eq!(client.run(&client.compile_text(text).unwrap(), []).unwrap(), [Literal::scalar(7u32)]);
}

#[test]
fn a_target_with_fewer_features_gets_emulation() {
    let client = client();
    let module = Module::parse("ENTRY main { x = u64[2] parameter(0)  ROOT y = multiply(x, x) }").unwrap();
    let emulated = client.compile_for(&module, &Target::named("portable").unwrap()).unwrap();
    assert!(!emulated.program().features().int64);
    let x = [3, 0x1_2345_6789u64];
    assert_eq!(client.run(&emulated, [&vector(&x)]).unwrap(), [vector(&x.map(|x| x.wrapping_mul(x)))]);
}

#[test]
fn the_options_choose_the_target_and_its_schedules() {
    let options = ClientOptions::default().target(Target::named("portable").unwrap()).schedules(Schedules::Software);
    let client = Client::with_options(&options).unwrap();
    assert_eq!((client.target().name.as_str(), client.target().tuning.schedules), ("portable", Schedules::Software));
    // That target has no f64, so the kernel emulates it, whatever the device has.
    let executable = client.compile_text("ENTRY main { x = f64[] parameter(0)  ROOT y = add(x, x) }").unwrap();
    assert!(!executable.program().features().float64);
    assert_eq!(client.run(&executable, [&Literal::scalar(0.1f64)]).unwrap(), [Literal::scalar(0.2f64)]);
}
