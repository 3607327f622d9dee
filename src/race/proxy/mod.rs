//! A proxy on the loopback interface that holds each statement, and each answer, until it is told to pass it on.
//!
//! It decides nothing. Each connection is a task that speaks one database's protocol, and asks at its
//! [`Gate`] before every turn.

mod gate;
mod mysql;
mod postgres;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use tokio::net::TcpStream;
use tokio::sync::oneshot;

use crate::engine::{Dialect, Login};
use crate::error::{Error, Result};
pub use gate::{Event, Permit, Report, Turn};
use gate::{Gate, Link, RowCount};

pub struct Proxy {
    /// A port for each client, so that its connections are known to be its own.
    pub own_ports: Vec<u16>,
    /// For the application, and for programs that take no port from their environment.
    pub shared_port: u16,
    pub login: Arc<Login>,
    pub events: mpsc::Receiver<Event>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    /// `port` is the shared one, or 0 for any.
    pub fn start(login: Login, clients: usize, port: u16) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Error::new)?;
        let (login, (sender, events)) = (Arc::new(login), mpsc::channel());
        let listen = |port: u16, client: Option<usize>| {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            listener.set_nonblocking(true)?;
            let (port, _entered) = (listener.local_addr()?.port(), runtime.enter());
            let link = Link { events: sender.clone(), client };
            runtime.spawn(accept(
                tokio::net::TcpListener::from_std(listener)?,
                login.clone(),
                link,
            ));
            io::Result::Ok(port)
        };
        let shared_port = listen(port, None)
            .map_err(|error| Error::new(format!("cannot listen on port {port}: {error}")))?;
        let own_ports = (0..clients).map(|client| listen(0, Some(client)).map_err(Error::new));
        let own_ports = own_ports.collect::<Result<_>>()?;
        let (stop, stopped) = oneshot::channel();
        let thread = crate::threads::builder()
            .spawn(move || _ = runtime.block_on(stopped))
            .map_err(Error::new)?;
        Ok(Self { own_ports, shared_port, login, events, thread: Some((stop, thread)) })
    }
}

/// Every connection ends with it.
impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            _ = (stop.send(()), thread.join());
        }
    }
}

async fn accept(listener: tokio::net::TcpListener, login: Arc<Login>, link: Link) {
    while let Ok((program, _)) = listener.accept().await {
        let (login, link) = (login.clone(), link.clone());
        tokio::spawn(async move {
            match serve(program, &login, &link).await {
                Err(error) if !is_hang_up(&error) => link.tell(Event::Trouble(error.to_string())),
                _ => {}
            }
        });
    }
}

async fn serve(program: TcpStream, login: &Login, link: &Link) -> io::Result<()> {
    program.set_nodelay(true)?;
    match login.dialect {
        Dialect::Mysql => mysql::serve(program, login, link).await,
        _ => postgres::serve(program, login, link).await,
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}
