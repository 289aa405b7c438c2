//! Custom calls of all three kinds.

use std::process::Command;

use xlava_executor::{
    CFunction, CFunctionWithStatus, CustomCall, DeviceError, DeviceOptions, Executor, Launch, RunOptions,
};
use xlava_program::{AliasKind, Value};
use xlava_shape::{Code, Shape};

use crate::assembler::*;

fn guarded() -> Executor {
    open(DeviceOptions::default().guards(true))
}

#[test]
fn a_closure_gets_leaves_in_order_with_shapes_and_opaque_bytes() {
    let executor = guarded();
    let swap = CustomCall::closure(|call| {
        let shapes: Vec<_> = call.operands.iter().chain(call.results).map(|leaf| leaf.shape.to_string()).collect();
        assert_eq!((shapes.join(" "), call.opaque), ("u32[1] pred[0] u32[2] u32[2] u32[1]".into(), &b"a\0b"[..]));
        call.stream.copy(&call.results[0].buffer, &call.operands[2].buffer)?;
        call.stream.callback(|| Ok(()))?;
        Ok(call.stream.copy_from_host(&call.results[1].buffer, (call.run_id as u32).to_le_bytes())?)
    });
    executor.register("swap", swap).unwrap();
    let (nested, result) =
        (Shape::tuple([Shape::Token, Shape::tuple([vector(2)])]), Shape::tuple([vector(2), vector(1)]));
    let mut asm = Assembler::new([vector(1), nested.clone()], result.clone());
    let operands = vec![value(asm.parameter(0, 0)), Value::new(nested, [asm.parameter(1, 0), asm.parameter(1, 1)])];
    let (pair, id) = (asm.result(0), asm.result(1));
    let body = [custom_call("swap", operands, Value::new(result, [pair, id]), b"a\0b"), asm.add(id, id, id)];
    let arguments = [upload(&executor, &[1]), executor.token().unwrap(), upload(&executor, &[2, 3])];
    let run = asm.load(&executor, body).execute(arguments, &RunOptions::default().run_id(21)).unwrap();
    assert_eq!(read_all(&run), [vec![2, 3], vec![42]]);
}

#[test]
fn closures_and_kernels_update_in_place_inside_loops() {
    let executor = open(DeviceOptions::default());
    let increment = CustomCall::closure(|call| {
        assert_eq!(call.operands[0].buffer.address(), call.results[0].buffer.address());
        let old = call.stream.read_to_vec(&call.operands[0].buffer)?;
        Ok(call.stream.fill(&call.results[0].buffer, bytemuck::pod_read_unaligned::<u32>(&old) + 1)?)
    });
    executor.register("increment", increment).unwrap();
    executor
        .register("arithmetic", CustomCall::trusted_kernel(arithmetic_kernel(), |_| Ok(Launch::new([1; 3]))))
        .unwrap();
    let mut asm = Assembler::new([vector(1)], vector(1));
    let x = asm.aliased(0, (0, 0), AliasKind::May);
    let double = custom_call("arithmetic", [asm.constant(&[0, 1]), x, x].map(value).into(), value(x), b"");
    let body = repeat(3, [custom_call("increment", vec![value(x)], value(x), b""), repeat(2, [double])]);
    assert_eq!(read_all(&start(&asm.load(&executor, [body]), [&upload(&executor, &[0])])), [[84]]);
}

#[test]
fn loading_names_unknown_targets_and_refused_call_sites() {
    let executor = guarded();
    let picky = CustomCall::trusted_kernel(arithmetic_kernel(), |site| Err(format!("not {}", site.result).into()));
    executor.register("picky", picky.clone()).unwrap();
    executor.register("fussy", picky.clone()).unwrap();
    assert_eq!(executor.register("fussy", picky).unwrap_err().code(), Code::AlreadyExists);
    let refusal = |target| executor.load(caller(target, 1, b"")).unwrap_err();
    let place = "in `call` (jit(f)/mine at model.py:7)";
    assert_eq!(
        refusal("typo").to_string(),
        format!("{place}: unknown custom call target `typo`; the known targets are [fussy, picky]")
    );
    assert_eq!(refusal("typo").code(), Code::NotFound);
    assert_eq!(refusal("picky").to_string(), format!("{place}: custom call `picky` failed: not u32[1]"));
}

/// The message of a run of `target` that has to fail, after checking that the failure did no harm.
fn failure(executor: &Executor, target: &str, opaque: &[u8]) -> String {
    let (x, add) = (upload(executor, &[4]), adder(executor, 1, None));
    let run = start(&executor.load(caller(target, 1, opaque)).unwrap(), [&x]);
    let message = run.wait().unwrap_err().to_string();
    assert_eq!(start(&add, [&x, &run.results()[0]]).results()[0].wait().unwrap_err().to_string(), message);
    assert_eq!(read_all(&start(&add, [&x, &x])), [[8]]);
    let prefix = format!("in `call` (jit(f)/mine at model.py:7): custom call `{target}` failed: ");
    message.strip_prefix(&prefix).unwrap_or_else(|| panic!("{message}")).into()
}

#[test]
fn a_failing_handler_fails_only_its_run_and_those_that_depend_on_it() {
    let executor = guarded();
    let faulty = CustomCall::closure(|call| match call.opaque {
        b"error" => Err(anyhow::anyhow!("no luck").into()),
        b"later" => Ok(call.stream.callback(|| Err(DeviceError::host("too late")))?),
        _ => panic!("oops"),
    });
    executor.register("faulty", faulty).unwrap();
    assert_eq!(failure(&executor, "faulty", b"error"), "no luck");
    assert_eq!(failure(&executor, "faulty", b"later"), "too late");
    assert_eq!(failure(&executor, "faulty", b"panic"), "host code panicked: oops");
}

#[test]
#[allow(unsafe_code)]
fn c_functions_reach_every_function_of_the_stream() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("xlava_custom_call.h"), CustomCall::C_HEADER).unwrap();
    std::fs::write(folder.path().join("targets.c"), include_str!("targets.c")).unwrap();
    let library = folder.path().join(libloading::library_filename("targets"));
    let mut cc = Command::new("cc");
    cc.current_dir(&folder).args(["-shared", "-fPIC", "-Wall", "-Werror", "targets.c", "-o"]).arg(&library);
    assert!(cc.status().expect("this test needs a C compiler named `cc`").success());

    let executor = guarded();
    // SAFETY: the functions were just built against the header, have these types and are never unloaded.
    let tour_call = unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(library).unwrap()));
        let faulty = *library.get::<CFunctionWithStatus>(b"faulty").unwrap();
        executor.register("faulty", CustomCall::c_function_with_status(faulty)).unwrap();
        CustomCall::c_function(*library.get::<CFunction>(b"tour").unwrap())
    };
    executor.register("tour", tour_call.clone()).unwrap();
    let tour = executor.load(caller("tour", 6, include_bytes!("arithmetic.spv"))).unwrap();
    for _ in 0..2 {
        assert_eq!(read_all(&start(&tour, [&upload(&executor, &[1, 1, 6, 7, 8, 9])])), [[42, 1024, 9, 5, 5, 6]]);
    }
    assert_eq!(failure(&executor, "faulty", b"status"), "status");
    assert!(failure(&executor, "faulty", b"").ends_with("are not inside an operand or a result"));
    assert!(failure(&executor, "faulty", b"w").ends_with("are not inside a result"));

    let paged = open(DeviceOptions::default().allocation_limit(256));
    paged.register("tour", tour_call).unwrap();
    let run = start(&paged.load(caller("tour", 100, b"")).unwrap(), [&upload(&paged, &[0; 100])]);
    let message = run.wait().unwrap_err().to_string();
    assert!(message.contains("a C function cannot take a u32[100]: it needs 400 bytes in one piece"), "{message}");
}
