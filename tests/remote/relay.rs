//! A TCP relay in front of a real server, which cuts a connection at a chosen moment, or is slow.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

pub struct Relay {
    pub address: SocketAddr,
    has_cut: Arc<AtomicBool>,
}

impl Relay {
    /// The first reply that holds `mark` is lost, with its connection.
    pub fn cutting_at(mark: &'static str, server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), has_cut: Arc::default() };
        let has_cut = relay.has_cut.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, has_cut) = (TcpStream::connect(server).unwrap(), has_cut.clone());
                copy(&client, &server, 1 << 16, |_| false);
                copy(&server, &client, 1 << 16, move |reply| {
                    reply.windows(mark.len()).any(|window| window == mark.as_bytes())
                        && !has_cut.swap(true, Ordering::SeqCst)
                });
            }
        });
        relay
    }

    /// All connections share this rate, in both directions, and take turns as TCP's do.
    pub fn slow(bytes_per_second: u32, server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), has_cut: Arc::default() };
        let free_at = Arc::new(Mutex::new(Instant::now()));
        let wait_for_turn = move |piece: &[u8]| {
            let mut free_at = free_at.lock().unwrap();
            *free_at =
                Instant::now().max(*free_at) + Duration::from_secs(piece.len() as u64) / bytes_per_second;
            let turn = *free_at;
            drop(free_at);
            thread::sleep(turn - Instant::now());
            false
        };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(server).unwrap();
                copy(&client, &server, 4096, wait_for_turn.clone());
                copy(&server, &client, 4096, wait_for_turn.clone());
            }
        });
        relay
    }

    pub fn has_cut(&self) -> bool {
        self.has_cut.load(Ordering::SeqCst)
    }
}

fn copy(from: &TcpStream, to: &TcpStream, piece: usize, cuts: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; piece];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if cuts(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}
