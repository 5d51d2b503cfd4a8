//! The daemon at the other end of a connection, and what is done when it breaks off or falls silent.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use kiln_config::Config;
use tokio::runtime::Runtime;

use crate::local::{self, Purpose};
use crate::outage::{GLANCE, Outage};
use crate::{ConnectionError, RunFolder, Server, Transport};

/// How long a server that refuses the first connection is tried again.
const FIRST_CONTACT: Duration = Duration::from_millis(1500);
/// How long a server that was there may take to come back, as after a restart.
const COMEBACK: Duration = Duration::from_secs(5);
/// How often a call is made before a broken connection is an error.
const ATTEMPTS: u32 = 5;

pub struct Peer {
    config: Config,
    purpose: Purpose,
    /// `None` for the local daemon.
    server: Option<(Server, Outage)>,
    /// An error once the daemon has proved dead, so that later calls don't wait for it again.
    contact: RefCell<Result<Contact, ConnectionError>>,
    met_frozen_daemon: Cell<bool>,
    runtime: Runtime,
}

#[derive(Clone)]
struct Contact {
    transport: Transport,
    folder: Option<Rc<RunFolder>>,
}

impl Peer {
    pub fn connect(config: &Config, url: Option<&str>, purpose: Purpose) -> Result<Self, ConnectionError> {
        let server = url.map(|url| Server::new(url, config).map(|server| (server, Outage::of(url, config))));
        let peer = Self {
            config: config.clone(),
            purpose,
            server: server.transpose()?,
            contact: RefCell::new(Err(ConnectionError::Silent)),
            met_frozen_daemon: Cell::new(false),
            runtime: runtime()?,
        };
        let contact = peer.runtime.block_on(peer.dial(FIRST_CONTACT))?;
        Ok(Self { contact: RefCell::new(Ok(contact)), ..peer })
    }

    pub fn is_local(&self) -> bool {
        self.server.is_none()
    }

    /// What the user should know.
    pub fn take_note(&self) -> Option<String> {
        let note = "the daemon did not answer, so another took its place; `kiln stop` ends both";
        self.met_frozen_daemon.take().then(|| note.into())
    }

    /// Makes a call, and makes it again on a new connection if the old one breaks.
    pub fn call<T>(
        &self,
        mut call: impl AsyncFnMut(Transport) -> Result<T, ConnectionError>,
    ) -> Result<T, ConnectionError> {
        self.runtime.block_on(async {
            for attempt in 1..ATTEMPTS {
                let contact = self.contact.borrow().clone()?;
                match (contact.watch(&mut call).await, &contact.folder) {
                    (Err(ConnectionError::Broken(_)), _) => {
                        tokio::time::sleep(Duration::from_millis(50) * attempt).await
                    }
                    // If its successor is silent too, a third would be.
                    (Err(ConnectionError::Silent), Some(folder)) if !self.met_frozen_daemon.replace(true) => {
                        folder.set_aside().map_err(ConnectionError::io(folder.path()))?;
                    }
                    (Err(ConnectionError::Silent), _) => {
                        let error = self.lost(ConnectionError::Silent);
                        *self.contact.borrow_mut() = Err(error.clone());
                        return Err(error);
                    }
                    (result, _) => return result,
                }
                let contact = self.dial(COMEBACK).await;
                *self.contact.borrow_mut() = contact;
            }
            let contact = self.contact.borrow().clone()?;
            contact.watch(call).await
        })
    }

    /// For a call that can't be made again. An empty one first finds a daemon that answers.
    pub fn call_once<T>(
        &self,
        call: impl AsyncFnOnce(Transport) -> Result<T, ConnectionError>,
    ) -> Result<T, ConnectionError> {
        self.call(async |transport| transport.download(&[]).await)?;
        let contact = self.contact.borrow().clone()?;
        self.runtime.block_on(contact.watch(call))
    }

    async fn dial(&self, patience: Duration) -> Result<Contact, ConnectionError> {
        let Some((server, outage)) = &self.server else {
            let (transport, folder) = local::connect_or_start(&self.config, self.purpose).await?;
            return Ok(Contact { transport, folder: Some(folder.into()) });
        };
        let (deadline, pause) = (Instant::now() + patience, Duration::from_millis(100));
        let is_away = self.purpose == Purpose::Work && outage.is_known();
        let transport = loop {
            let attempt = match self.purpose {
                Purpose::Record => server.connect_without_calling().await,
                _ if is_away => server.connect_within(GLANCE).await,
                _ => server.connect().await,
            };
            match attempt {
                Err(_) if !is_away && Instant::now() + pause < deadline => tokio::time::sleep(pause).await,
                result => break result.map_err(|error| self.lost(error))?,
            }
        };
        outage.end();
        Ok(Contact { transport, folder: None })
    }

    /// A wrong certificate is no outage: someone must mend it, so every link says so.
    fn lost(&self, error: ConnectionError) -> ConnectionError {
        match &self.server {
            Some((_, outage))
                if self.purpose == Purpose::Work && !error.to_string().contains("certificate") =>
            {
                outage.note(error)
            }
            _ => error,
        }
    }
}

impl Contact {
    async fn watch<T>(
        &self,
        call: impl AsyncFnOnce(Transport) -> Result<T, ConnectionError>,
    ) -> Result<T, ConnectionError> {
        let Some(folder) = &self.folder else { return call(self.transport.clone()).await };
        tokio::select! {
            biased;
            result = call(self.transport.clone()) => result,
            () = folder.frozen() => Err(ConnectionError::Silent),
        }
    }
}

pub fn runtime() -> Result<Runtime, ConnectionError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
    runtime.map_err(|error| ConnectionError::Failed(format!("cannot start the event loop: {error}")))
}
