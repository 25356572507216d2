//! The page's server. It listens on loopback alone, and answers only those who know its token.

mod http;
mod routes;

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use self::http::{Request, Response};
use crate::Document;

/// A port that is bound, with the secret that its requests need.
pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
}

/// A page of another site can make a browser ask 127.0.0.1 under that site's own name. A tunnel may use any port.
fn is_loopback(host: &str) -> bool {
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|local| name.eq_ignore_ascii_case(local))
}

impl Server {
    /// Binds a port of 127.0.0.1, or any free one for 0.
    pub fn bind(port: u16) -> io::Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        Ok(Server { port: listener.local_addr()?.port(), listener, token })
    }

    /// The port that it has.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The page's address, with the token.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// Answers requests until the process ends.
    pub fn serve(&self, document: &Document) -> ! {
        http::serve(&self.listener, &|request| self.answer(document, request))
    }

    fn answer(&self, document: &Document, request: &Request) -> Response {
        // Hashes compare in constant time.
        let digest = |token: &str| blake3::hash(token.as_bytes());
        if !request.host.as_deref().is_some_and(is_loopback) {
            Response::refusal(
                403,
                "this server answers only as localhost or 127.0.0.1; reach it through ssh -L",
            )
        } else if digest(request.parameter("token").unwrap_or_default()) != digest(&self.token) {
            Response::refusal(
                403,
                "the token is missing or wrong; use the whole address that `gpureel open` printed",
            )
        } else {
            routes::answer(document, request).unwrap_or_else(|refusal| refusal)
        }
    }
}
