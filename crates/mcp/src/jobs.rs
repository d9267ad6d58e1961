//! Running commands, whose output is collected while nobody looks.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::Builder;
use std::time::Duration;

use hedgerow::{Child, ChildOutput, Command, Stdio};
use hedgerow_server::{Report, lock};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::Result;
use crate::excerpt::Excerpt;

const JOB_LIMIT: usize = 64;
/// How many denials a result lists.
const DENIAL_LIMIT: usize = 30;
/// Without a sandbox, a process that the command left behind can hold its output open.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

pub(crate) struct Job {
    line: String,
    child: Arc<Child>,
    outputs: [Collector; 2],
    report: watch::Receiver<Option<Report>>,
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Excerpt>>);

impl Write for Collector {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Job {
    pub fn start(line: String, mut command: Command) -> Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).watch_denials(true);
        let mut child = command.spawn()?;
        let outputs = <[Collector; 2]>::default();
        let (collecting, collected) = mpsc::channel::<()>();
        for (pipe, collector) in [child.stdout.take(), child.stderr.take()].into_iter().flatten().zip(&outputs) {
            collect(pipe, collector.clone(), collecting.clone())?;
        }
        let (child, (sender, report)) = (Arc::new(child), watch::channel(None));
        let waited = child.clone();
        Builder::new().spawn(move || {
            let _ = waited.wait();
            let _ = collected.recv_timeout(LAST_OUTPUT);
            // The last of the output may have passed the limit.
            sender.send_replace(Some(Report::from(waited.wait())));
        })?;
        Ok(Self { line, child, outputs, report })
    }

    pub async fn ended(&self) {
        let _ = self.report.clone().wait_for(Option::is_some).await;
    }

    pub fn kill(&self) {
        self.child.kill();
    }

    /// Also ends what the command has left in the background, and waits for that.
    pub fn stop(&self) {
        self.kill();
        if self.child.wait().is_ok_and(|outcome| outcome.left_running) {
            self.child.stop();
        }
    }

    fn is_running(&self) -> bool {
        self.report.borrow().is_none() || self.child.has_processes()
    }

    /// Its state, and what it has printed since the last call.
    fn read(&self) -> Value {
        let (report, is_running) = (self.report.borrow().clone(), self.is_running());
        let is_running = is_running || report.is_none();
        let [stdout, stderr] = self.outputs.each_ref().map(|output| lock(&output.0).take(is_running));
        let Some(mut report) = report else { return json!({ "running": true, "stdout": stdout, "stderr": stderr }) };
        report.denials_complete &= report.denials.len() <= DENIAL_LIMIT;
        report.denials.truncate(DENIAL_LIMIT);
        report.left_running = is_running;
        let mut result = json!(report);
        (result["running"], result["stdout"], result["stderr"]) = (false.into(), stdout.into(), stderr.into());
        result
    }
}

/// Dropping `collecting` says that the pipe has ended.
fn collect(mut pipe: ChildOutput, mut collector: Collector, collecting: mpsc::Sender<()>) -> io::Result<()> {
    pipe.send_later_output_to(collector.clone());
    let thread = Builder::new().spawn(move || {
        let _ = io::copy(&mut pipe, &mut collector);
        drop(collecting);
    });
    thread.map(drop)
}

/// A job is forgotten once its end has been read, and it has left nothing running.
#[derive(Default)]
pub(crate) struct Jobs {
    by_id: Mutex<BTreeMap<u64, Arc<Job>>>,
    last_id: AtomicU64,
}

impl Jobs {
    pub fn check_room(&self) -> Result<()> {
        let has_room = lock(&self.by_id).len() < JOB_LIMIT;
        has_room.then_some(()).ok_or_else(|| format!("there are {JOB_LIMIT} jobs; stop some with stop_job").into())
    }

    pub fn add(&self, job: Job) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        lock(&self.by_id).insert(id, Arc::new(job));
        id
    }

    pub fn get(&self, id: u64) -> Result<Arc<Job>> {
        lock(&self.by_id).get(&id).cloned().ok_or_else(|| format!("there is no job {id}").into())
    }

    pub fn read(&self, id: u64) -> Result<Value> {
        let mut result = self.get(id)?.read();
        if result["left_running"] == true {
            result["job"] = id.into();
        } else if result["running"] == false {
            lock(&self.by_id).remove(&id);
        }
        Ok(result)
    }

    pub fn list(&self) -> Value {
        let describe =
            |(id, job): (&u64, &Arc<Job>)| json!({ "job": id, "command": job.line, "running": job.is_running() });
        json!({ "jobs": lock(&self.by_id).iter().map(describe).collect::<Vec<_>>() })
    }

    pub fn end_all(&self) {
        let jobs = std::mem::take(&mut *lock(&self.by_id));
        jobs.values().for_each(|job| job.kill());
        jobs.values().for_each(|job| job.stop());
    }
}
