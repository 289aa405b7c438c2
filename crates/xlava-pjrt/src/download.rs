//! A copy to the host that goes on by itself, whether or not its event is ever examined.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::device::Device;
use crate::error::{Error, Result};
use crate::watcher::Duty;

type Listener = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
pub(crate) struct Download {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    outcome: Option<Result<()>>,
    listeners: Vec<Listener>,
}

impl Download {
    /// Has `copy` called on another thread once `ready` has come.
    pub(crate) fn start(
        device: &Device,
        ready: xlava::executor::Event,
        copy: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<Arc<Self>> {
        let download = Arc::new(Self::default());
        let shared = download.clone();
        device.watcher(Duty::Arrays).watch(ready, move || shared.end(Error::catch(copy)))?;
        Ok(download)
    }

    fn end(&self, outcome: Result<()>) {
        let mut state = self.state.lock();
        state.outcome = Some(outcome.clone());
        let listeners = std::mem::take(&mut state.listeners);
        drop(state);
        self.ended.notify_all();
        for listener in listeners {
            listener(outcome.clone());
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().outcome.is_some()
    }

    pub(crate) fn wait(&self) -> Result<()> {
        let mut state = self.state.lock();
        loop {
            if let Some(outcome) = &state.outcome {
                return outcome.clone();
            }
            self.ended.wait(&mut state);
        }
    }

    /// Calls `listener` at the end, or now if that has come.
    pub(crate) fn listen(&self, listener: impl FnOnce(Result<()>) + Send + 'static) {
        let mut state = self.state.lock();
        let Some(outcome) = state.outcome.clone() else { return state.listeners.push(Box::new(listener)) };
        drop(state);
        listener(outcome);
    }
}
