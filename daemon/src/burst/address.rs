//! Where the daemon listens for its guests, and the names by which they call it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// `None` for all that this host has.
    host: Option<String>,
    /// 0 for any that is free.
    port: u16,
}

impl Address {
    /// `HOST`, `HOST:PORT` or `:PORT`. An IPv6 address with a port is in brackets.
    pub fn parse(text: &str) -> Result<Self> {
        let is_bare_ip = |text: &str| text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let (host, port) = text.rsplit_once(':').filter(|_| !is_bare_ip(text)).unwrap_or((text, "0"));
        let host = host.trim_matches(['[', ']']);
        let port = port.parse().ok().filter(|_| host.is_empty() || is_name(host) || is_bare_ip(host));
        let port =
            port.with_context(|| format!("`burst_address` must be HOST, HOST:PORT or :PORT, not {text}"))?;
        Ok(Self { host: (!host.is_empty()).then(|| host.into()), port })
    }

    /// A name may mean another address here than on the nodes, so only a number narrows the listener.
    pub async fn listen(&self) -> io::Result<TcpListener> {
        let only = self
            .host
            .as_ref()
            .and_then(|host| host.parse().ok().or((host == "localhost").then_some(LOOPBACK)));
        if let Some(ip) = only {
            match TcpListener::bind((ip, self.port)).await {
                // It is the outer side of a NAT.
                Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable && !ip.is_loopback() => {}
                bound => return bound,
            }
        }
        let everywhere = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
        TcpListener::bind(&everywhere.map(|ip| SocketAddr::new(ip, self.port))[..]).await
    }

    /// In the order to try them. A cluster's nodes often can't resolve a login node's name, or reach
    /// only one of its networks.
    pub fn hosts(&self) -> Vec<String> {
        if let Some(host) = &self.host {
            return vec![host.clone()];
        }
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
        let outward = interfaces.filter(|interface| !interface.is_loopback() && !interface.is_link_local());
        let mut ips: Vec<_> = outward.map(|interface| interface.ip()).collect();
        ips.sort_by_key(IpAddr::is_ipv6);
        let name = Some(kiln_worker::host_name()).filter(|name| is_name(name));
        name.into_iter().chain(ips.iter().chain([&LOOPBACK]).map(ToString::to_string)).collect()
    }
}

pub fn url(host: &str, port: u16) -> String {
    if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") }
}

fn is_name(host: &str) -> bool {
    !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_and_a_port_may_each_be_left_out() {
        for (text, host, port) in [
            ("login1-ib", Some("login1-ib"), 0),
            ("10.0.0.1:7000", Some("10.0.0.1"), 7000),
            (":7000", None, 7000),
            ("fd00::1", Some("fd00::1"), 0),
            ("[fd00::1]", Some("fd00::1"), 0),
            ("[fd00::1]:7000", Some("fd00::1"), 7000),
        ] {
            assert_eq!(Address::parse(text).unwrap(), Address { host: host.map(Into::into), port });
        }
        assert!(["https://login:1", "login:port", "a b"].iter().all(|text| Address::parse(text).is_err()));
    }

    #[tokio::test]
    async fn a_loopback_address_is_the_only_one_listened_on() {
        for text in ["127.0.0.1", "localhost"] {
            let listener = Address::parse(text).unwrap().listen().await.unwrap();
            assert_eq!(listener.local_addr().unwrap().ip(), LOOPBACK);
        }
    }
}
