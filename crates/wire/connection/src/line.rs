//! A connection over a network, judged by whether bytes move on it.
//!
//! A ping waits behind all that was sent before it, so a late answer says nothing on a slow line.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tonic::Request;
use tonic::transport::server::{Connected, TlsConnectInfo};

const TICK: Duration = Duration::from_secs(1);
/// The kernel takes more only when less than this is unsent, so a blocked write shows the line's pace.
const MOST_UNSENT: u32 = 64 << 10;
/// More than pings take in any wait.
const REAL_TRAFFIC: u64 = 4096;

/// Fails with `TimedOut` once nothing has moved for its patience. Pings must keep an idle one moving.
pub struct Line {
    stream: TcpStream,
    received: Received,
    ticks: Interval,
    /// Counted and not timed, since a process that is suspended or does other work hears nothing.
    still_for: Duration,
    patience: Duration,
    write_was_blocked: bool,
}

/// How many bytes a [`Line`] has read, and from whom.
#[derive(Clone, Default)]
pub struct Received {
    bytes: Arc<AtomicU64>,
    pub peer: Option<SocketAddr>,
}

impl Received {
    /// That of the line which brought `request`. It never counts up for a caller on the local socket.
    pub fn with<T>(request: &Request<T>) -> Self {
        let over_tls = || request.extensions().get::<TlsConnectInfo<Self>>().map(TlsConnectInfo::get_ref);
        request.extensions().get::<Self>().or_else(over_tls).cloned().unwrap_or_default()
    }

    /// `None` if `work` is not done after a time of `patience` in which next to nothing arrived.
    pub async fn while_arriving<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        loop {
            let before = self.bytes.load(Ordering::Relaxed);
            match tokio::time::timeout(patience, &mut work).await {
                Err(_) if self.bytes.load(Ordering::Relaxed) - before > REAL_TRAFFIC => {}
                result => return result.ok(),
            }
        }
    }
}

impl Line {
    /// For the answer to a ping on such a line, which decides nothing.
    pub const PING_PATIENCE: Duration = Duration::from_secs(24 * 3600);

    pub fn new(stream: TcpStream, patience: Duration) -> Self {
        stream.set_nodelay(true).ok();
        socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MOST_UNSENT).ok();
        let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let received = Received { bytes: Arc::default(), peer: stream.peer_addr().ok() };
        Self { stream, received, ticks, still_for: Duration::ZERO, patience, write_was_blocked: false }
    }

    fn wait<T>(&mut self, context: &mut Context) -> Poll<io::Result<T>> {
        while self.ticks.poll_tick(context).is_ready() {
            self.still_for += TICK;
        }
        if self.still_for > self.patience {
            Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
        } else {
            Poll::Pending
        }
    }

    /// The kernel takes a few bytes even for a dead peer, so only a write that had to wait counts.
    fn wrote(&mut self, context: &mut Context, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if std::mem::replace(&mut self.write_was_blocked, result.is_pending()) && result.is_ready() {
            self.still_for = Duration::ZERO;
        }
        if result.is_pending() { self.wait(context) } else { result }
    }
}

impl AsyncRead for Line {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let Poll::Ready(result) = Pin::new(&mut self.stream).poll_read(context, buffer) else {
            return self.wait(context);
        };
        self.received.bytes.fetch_add((buffer.filled().len() - before) as u64, Ordering::Relaxed);
        self.still_for = Duration::ZERO;
        Poll::Ready(result)
    }
}

impl AsyncWrite for Line {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.wrote(context, result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        pieces: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(context, pieces);
        self.wrote(context, result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Connected for Line {
    type ConnectInfo = Received;

    fn connect_info(&self) -> Received {
        self.received.clone()
    }
}
