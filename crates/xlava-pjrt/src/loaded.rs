//! Compiling for a device, loading on it, and running.

use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use xlava::program::ThunkKind;
use xlava::{Argument, Code, Program, Run, RunOptions};

use crate::abi::args::*;
use crate::abi::values::Gift;
use crate::abi::{List, Owned, Ref, Versioned};
use crate::buffer::Buffer;
use crate::channels::{Callbacks, refuse_inside_callback};
use crate::client::Client;
use crate::cost::Operations;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::executable::{Compiled, Executable};
use crate::options::{Placement, compiler_options};
use crate::protobuf::{ComputationDevice, DeviceAssignment};
use crate::runnables::{Runnables, Source};
use crate::watcher::Duty;

/// `PJRT_LoadedExecutable`.
pub(crate) struct Loaded {
    /// Nothing once it is deleted.
    runnables: Mutex<Option<Arc<Runnables>>>,
    executable: Arc<Executable>,
    /// For each input, whether a result takes its memory.
    is_donor: Vec<bool>,
    has_channels: bool,
    /// Where it runs unless a run names a device.
    device: Arc<Device>,
    is_portable: bool,
}

impl Loaded {
    fn give(
        device: &Arc<Device>,
        is_portable: bool,
        runnable: Arc<xlava::Executable>,
        source: Option<Source>,
        options: &[u8],
        operations: Operations,
    ) -> Owned<Self> {
        let program = runnable.program().clone();
        let (mut is_donor, mut starts) = (Vec::new(), Vec::new());
        for parameter in &program.signature.parameters {
            starts.push(is_donor.len());
            is_donor.extend(parameter.shape.leaves().map(|_| false));
        }
        program
            .signature
            .aliases
            .iter()
            .for_each(|alias| is_donor[starts[alias.parameter] + alias.parameter_leaf] = true);
        let has_channels =
            program.body.walk().any(|thunk| matches!(thunk.kind, ThunkKind::Send { .. } | ThunkKind::Receive { .. }));
        let executable = Arc::new(Executable::new(Compiled { program, options: options.into(), operations }));
        Owned::new(Self {
            runnables: Mutex::new(Some(Runnables::new(device, runnable, source).into())),
            executable,
            is_donor,
            has_channels,
            device: device.clone(),
            is_portable,
        })
    }

    /// Loads a program where `options` say, or else where it was compiled for.
    fn load(client: &Client, compiled: Compiled<Program>, options: &[u8]) -> Result<Owned<Self>> {
        let options = if options.is_empty() { &compiled.options } else { options };
        let Placement { device, is_portable } = Placement::from_options(options)?;
        let device = client.device(device)?;
        let runnable = device.client()?.load(compiled.program)?.into();
        Ok(Self::give(device, is_portable, runnable, None, options, compiled.operations))
    }

    /// A run that is refused leaves every buffer as it was.
    fn start(&self, device: &Device, buffers: &[Ref<Buffer>], options: &ExecuteOptions) -> Result<Run> {
        let deleted = || Error::new(Code::FailedPrecondition, "the executable has been deleted");
        let runnables = self.runnables.lock().clone().ok_or_else(deleted)?;
        let (runnable, mut settings) = (runnables.on(device)?, RunOptions::default());
        if self.has_channels {
            settings = settings.channels(Arc::new(Callbacks::new(device, options)?));
        }
        let kept = options.non_donatable_input_indices.get()?;
        let is_donated = |at: usize| self.is_donor.get(at) == Some(&true) && !kept.contains(&(at as i64));
        let buffers = buffers.iter().map(Ref::get).collect::<Result<Vec<_>>>()?;

        // With the borrowed ones cloned first, the executor sees which donated ones are among them.
        let borrow = |(at, buffer): (usize, &&Buffer)| (!is_donated(at)).then(|| buffer.with(Clone::clone)).transpose();
        let borrowed = buffers.iter().enumerate().map(borrow).collect::<Result<Vec<_>>>()?;
        let donors = || buffers.iter().zip(&borrowed).filter(|(_, borrowed)| borrowed.is_none()).map(|it| it.0);
        let restore =
            |values: Vec<_>| donors().zip(values).for_each(|(donor, value)| *donor.value.lock() = Some(value));
        let donated: Vec<_> = donors().map_while(|donor| donor.value.lock().take()).collect();
        if donated.len() < donors().count() {
            restore(donated);
            return Err(Error::invalid("a donated buffer is donated twice, or has been deleted or donated before"));
        }
        let mut donated = donated.into_iter().map(Argument::Donated);
        let arguments = borrowed.iter().filter_map(|it| it.as_ref().map(Argument::Borrowed).or_else(|| donated.next()));
        runnable.execute(arguments, &settings).map_err(|rejected| {
            restore(rejected.donated.into());
            rejected.error.into()
        })
    }
}

pub(crate) fn compile(args: &mut ClientCompile) -> Result<()> {
    let (program, options) = (args.program.read()?, args.compile_options.get()?);
    if !matches!(program.format.get()?, b"mlir" | b"hlo_text") {
        let format = program.format.string()?;
        return Err(Error::unimplemented(format!("programs in the format `{format}`, but only `mlir` and `hlo_text`")));
    }
    let Placement { device, is_portable } = Placement::from_options(options)?;
    let (device, module) = (args.client.get()?.device(device)?, xlava::read_module(program.code.get()?)?);
    let source = Source { module, options: compiler_options(options)? };
    let runnable = device.client()?.compile_with(&source.module, &source.options)?;
    let operations = Operations::of(&source.module);
    args.executable = Loaded::give(device, is_portable, runnable, is_portable.then_some(source), options, operations);
    Ok(())
}

pub(crate) fn load(args: &mut ClientLoad) -> Result<()> {
    let Compiled { program, options, operations } = &args.executable.get()?.compiled;
    let compiled = Compiled { program: Program::clone(program), options: options.clone(), operations: *operations };
    args.loaded_executable = Loaded::load(args.client.get()?, compiled, args.compile_options.get()?)?;
    Ok(())
}

pub(crate) fn deserialize(args: &mut ExecutableDeserializeAndLoad) -> Result<()> {
    let compiled = Compiled::deserialize(args.serialized_executable.get()?)?;
    let options = args.overridden_serialized_compile_options.get()?;
    args.loaded_executable = Loaded::load(args.client.get()?, compiled, options)?;
    Ok(())
}

pub(crate) fn execute(args: &mut LoadedExecute) -> Result<()> {
    let loaded = args.executable.get()?;
    let named = args.execute_device.optional().map(Device::shared).transpose()?;
    let (device, leaves) = (named.as_ref().unwrap_or(&loaded.device), &loaded.executable.outputs);
    if args.num_devices != 1 || !(loaded.is_portable || Arc::ptr_eq(device, &loaded.device)) {
        let place = if loaded.is_portable { "one device".into() } else { format!("device {}", loaded.device.id) };
        return Err(Error::invalid(format!("the executable runs on {place} alone")));
    }
    refuse_inside_callback(device)?;
    let options = args.options.read_optional()?.unwrap_or_else(ExecuteOptions::empty);
    let buffers = args.argument_lists.optional().map_or(Ref::NULL, |list| *list).counted(args.num_args);
    let mut outputs = args.output_lists.optional().map_or(Ref::NULL, |list| *list).counted(leaves.len());
    let outputs = outputs.get_mut()?;

    let run = loaded.start(device, buffers.get()?, &options)?;
    if let Ok([event]) = args.device_complete_events.counted(1).get_mut() {
        *event = Event::after(device, Duty::Runs, run.done());
    }
    for ((output, leaf), value) in outputs.iter_mut().zip(leaves).zip(run.into_results()) {
        *output = Buffer::give(device.clone(), leaf.clone(), value);
    }
    Ok(())
}

pub(crate) fn destroy(args: &mut LoadedDestroy) -> Result<()> {
    args.executable.take();
    Ok(())
}

pub(crate) fn delete(args: &mut LoadedDelete) -> Result<()> {
    args.executable.get()?.runnables.lock().take();
    Ok(())
}

pub(crate) fn is_deleted(args: &mut LoadedIsDeleted) -> Result<()> {
    args.is_deleted = args.executable.get()?.runnables.lock().is_none().into();
    Ok(())
}

pub(crate) fn get_executable(args: &mut LoadedGetExecutable) -> Result<()> {
    args.executable = Owned::new(args.loaded_executable.get()?.executable.clone());
    Ok(())
}

pub(crate) fn fingerprint(args: &mut LoadedFingerprint) -> Result<()> {
    args.executable_fingerprint = args.executable.get()?.executable.fingerprint();
    Ok(())
}

pub(crate) fn addressable_devices(args: &mut LoadedAddressableDevices) -> Result<()> {
    args.addressable_devices = List::lend(&args.executable.get()?.device.this);
    Ok(())
}

pub(crate) fn logical_ids(args: &mut LoadedLogicalIds) -> Result<()> {
    static FIRST_REPLICA_AND_PARTITION: [[i32; 2]; 1] = [[0, 0]];
    args.addressable_device_logical_ids = List::lend(&FIRST_REPLICA_AND_PARTITION);
    Ok(())
}

pub(crate) fn get_device_assignment(args: &mut LoadedGetDeviceAssignment) -> Result<()> {
    let devices = ComputationDevice { replica_device_ids: vec![args.executable.get()?.device.id.into()] };
    let assignment = DeviceAssignment { replica_count: 1, computation_count: 1, computation_devices: vec![devices] };
    args.serialized_bytes = Gift::new(assignment.encode_to_vec());
    Ok(())
}
