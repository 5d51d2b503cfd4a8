//! Stands between a daemon and its callers on loopback. It delays every byte, and counts what passes.
//!
//! Round trips are read from the frames of plain HTTP/2, so the count does not depend on the clock.
//! One begins whenever the caller speaks after an answer, and whenever either side has filled the other's
//! flow-control window. TCP's handshake is delayed but not counted, and its slow start is not imitated.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const PREFACE_SIZE: usize = 24;
const HEADER_SIZE: usize = 9;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const DEFAULT_WINDOW: u64 = 65_535;

/// Of one connection. Round trips mean little for a worker's, on which both sides speak at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub round_trips: u64,
    pub to_daemon: u64,
    pub from_daemon: u64,
}

pub struct Relay {
    pub url: String,
    connections: Arc<Mutex<Vec<Arc<Mutex<Tally>>>>>,
}

impl Relay {
    /// `delay` is for each way.
    pub fn to(daemon: &str, delay: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let relay = Self { url: format!("http://{}", listener.local_addr()?), connections: Arc::default() };
        let (daemon, connections) = (daemon.to_owned(), relay.connections.clone());
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let (daemon, tally) = (daemon.clone(), Arc::<Mutex<Tally>>::default());
                lock(&connections).push(tally.clone());
                thread::spawn(move || serve(&caller, &daemon, delay, &tally));
            }
        });
        Ok(relay)
    }

    /// What has passed since the last call, on each connection that was used, the oldest first.
    pub fn take(&self) -> Vec<Traffic> {
        let connections = lock(&self.connections);
        let all = connections.iter().map(|tally| std::mem::take(&mut lock(tally).traffic));
        all.filter(|traffic| traffic.to_daemon + traffic.from_daemon > 0).collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(mut caller: &TcpStream, daemon: &str, delay: Duration, tally: &Mutex<Tally>) -> io::Result<()> {
    thread::sleep(2 * delay);
    let (mut daemon, mut preface) = (&TcpStream::connect(daemon)?, [0; PREFACE_SIZE]);
    caller.read_exact(&mut preface)?;
    daemon.write_all(&preface)?;
    thread::scope(|scope| {
        scope.spawn(|| carry(daemon, caller, delay, |frame| lock(tally).daemon_sends(frame)));
        carry(caller, daemon, delay, |frame| lock(tally).caller_sends(frame))
    })
}

fn carry(from: &TcpStream, mut to: &TcpStream, delay: Duration, count: impl Fn(&Frame)) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (line, on_the_line) = mpsc::channel::<(Instant, Frame)>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let written = on_the_line.iter().try_for_each(|(due, frame)| {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                to.write_all(&frame.0)
            });
            written.and(to.shutdown(Shutdown::Write))
        });
        let (line, mut from) = (line, BufReader::new(from));
        loop {
            let frame = Frame::read(&mut from)?;
            count(&frame);
            line.send((Instant::now() + delay, frame)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
    })
}

/// With its header.
struct Frame(Vec<u8>);

impl Frame {
    fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut bytes = vec![0; HEADER_SIZE];
        from.read_exact(&mut bytes)?;
        bytes.resize(HEADER_SIZE + number(&bytes[..3]) as usize, 0);
        from.read_exact(&mut bytes[HEADER_SIZE..])?;
        Ok(Self(bytes))
    }

    fn kind(&self) -> u8 {
        self.0[3]
    }

    fn stream(&self) -> u64 {
        number(&self.0[5..HEADER_SIZE])
    }

    fn payload(&self) -> &[u8] {
        &self.0[HEADER_SIZE..]
    }

    fn data_size(&self) -> u64 {
        if self.kind() == DATA { self.payload().len() as u64 } else { 0 }
    }

    fn ends_call(&self) -> bool {
        self.kind() == HEADERS && self.0[4] & END_STREAM != 0
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[derive(Default)]
struct Tally {
    traffic: Traffic,
    /// The stream on which the caller spoke last, until it is answered.
    waits_on: Option<u64>,
    was_answered: bool,
    callers: Window,
    daemons: Window,
}

impl Tally {
    fn caller_sends(&mut self, frame: &Frame) {
        self.traffic.to_daemon += frame.0.len() as u64;
        self.callers.announce(frame);
        if (frame.kind() == HEADERS || frame.data_size() > 0)
            && self.waits_on.replace(frame.stream()).is_none()
        {
            self.traffic.round_trips += 1;
            (self.callers.used, self.daemons.used) = (0, 0);
        }
        // The daemon's settings take a round trip to arrive.
        let is_known = self.was_answered || self.daemons.waits > 0;
        let size = if is_known { self.daemons.size() } else { DEFAULT_WINDOW };
        self.traffic.round_trips += self.daemons.fill(frame.data_size(), size);
    }

    fn daemon_sends(&mut self, frame: &Frame) {
        self.traffic.from_daemon += frame.0.len() as u64;
        self.daemons.announce(frame);
        if (frame.ends_call() || frame.data_size() > 0) && self.waits_on == Some(frame.stream()) {
            (self.waits_on, self.was_answered) = (None, true);
        }
        self.traffic.round_trips += self.callers.fill(frame.data_size(), self.callers.size());
    }
}

/// How much one side lets the other send before it has heard from it.
#[derive(Default)]
struct Window {
    of_stream: Option<u64>,
    of_connection: Option<u64>,
    used: u64,
    waits: u64,
}

impl Window {
    fn announce(&mut self, frame: &Frame) {
        if frame.kind() == SETTINGS {
            let value =
                frame.payload().chunks(6).find_map(|setting| setting.strip_prefix(&INITIAL_WINDOW_SIZE));
            self.of_stream = value.map(number).or(self.of_stream);
        } else if frame.kind() == WINDOW_UPDATE && frame.stream() == 0 {
            self.of_connection.get_or_insert(DEFAULT_WINDOW + number(frame.payload()));
        }
    }

    fn size(&self) -> u64 {
        self.of_stream.unwrap_or(DEFAULT_WINDOW).min(self.of_connection.unwrap_or(DEFAULT_WINDOW))
    }

    /// Returns how often the sender has to wait.
    fn fill(&mut self, bytes: u64, size: u64) -> u64 {
        let waits = (self.used + bytes).saturating_sub(1) / size.max(1);
        (self.used, self.waits) = (self.used + bytes - waits * size, self.waits + waits);
        waits
    }
}
