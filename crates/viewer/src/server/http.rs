//! As much of HTTP/1.1 as a page that only reads needs: GET, with a thread for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

/// Browsers send this server the cookies of everything else on localhost.
const MOST_HEAD_BYTES: u64 = 128 << 10;
const MOST_CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(60);
/// A larger answer is gzipped, since it may be going through a slow tunnel.
const PLAIN_BYTES: usize = 8 << 10;

pub struct Request {
    pub path: String,
    pub host: Option<String>,
    parameters: Vec<(String, String)>,
    takes_gzip: bool,
    is_last: bool,
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

pub struct Response {
    pub status: u16,
    pub kind: &'static str,
    pub body: Vec<u8>,
}

impl Response {
    pub fn refusal(status: u16, reason: impl std::fmt::Display) -> Response {
        Response { status, kind: "text/plain", body: format!("{reason}\n").into() }
    }
}

type Handler<'h> = &'h (dyn Fn(&Request) -> Response + Sync);

pub fn serve(listener: &TcpListener, handler: Handler<'_>) -> ! {
    let open = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        loop {
            // Accepting fails for want of descriptors, or because the other side has gone. Both pass.
            let Ok((stream, _)) = listener.accept() else {
                std::thread::sleep(Duration::from_millis(10));
                continue;
            };
            let is_served = open.fetch_add(1, Ordering::Relaxed) < MOST_CONNECTIONS
                && (std::thread::Builder::new())
                    .spawn_scoped(scope, move || {
                        // A connection that breaks concerns nobody else.
                        let _ = converse(&stream, handler);
                        open.fetch_sub(1, Ordering::Relaxed);
                    })
                    .is_ok();
            if !is_served {
                open.fetch_sub(1, Ordering::Relaxed);
            }
        }
    })
}

fn converse(stream: &TcpStream, handler: Handler<'_>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut input = BufReader::new(stream);
    loop {
        let mut head = Vec::new();
        let mut limited = input.by_ref().take(MOST_HEAD_BYTES);
        while limited.read_until(b'\n', &mut head)? > "\r\n".len() {}
        match parse(&head) {
            _ if head.is_empty() => return Ok(()),
            Err(refusal) => return send(stream, refusal, false),
            Ok(request) => {
                send(stream, handler(&request), request.takes_gzip)?;
                if request.is_last {
                    return Ok(());
                }
            }
        }
    }
}

fn parse(head: &[u8]) -> Result<Request, Response> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(head) {
        Err(error) => return Err(Response::refusal(400, error)),
        Ok(httparse::Status::Partial) => {
            return Err(Response::refusal(400, "the request is cut short, or too long"));
        }
        Ok(_) if request.method != Some("GET") => {
            return Err(Response::refusal(405, "this server takes only GET"));
        }
        Ok(_) => {}
    }
    let header = |name: &str| {
        let found = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| String::from_utf8_lossy(header.value).to_lowercase())
    };
    let target = request.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let has_body = header("content-length").or(header("transfer-encoding")).is_some();
    Ok(Request {
        path: path.into(),
        host: header("host"),
        parameters: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        takes_gzip: header("accept-encoding").is_some_and(|value| value.contains("gzip")),
        is_last: has_body
            || request.version == Some(0)
            || header("connection").is_some_and(|value| value == "close"),
    })
}

fn send(mut stream: &TcpStream, Response { status, kind, mut body }: Response, gzip: bool) -> io::Result<()> {
    let mut encoding = "";
    if gzip && body.len() > PLAIN_BYTES {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&body)?;
        body = encoder.finish()?;
        encoding = "Content-Encoding: gzip\r\n";
    }
    let reason = if status == 200 { "OK" } else { "Refused" };
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} {reason}\r\nContent-Type: {kind}; charset=utf-8\r\nContent-Length: {length}\r\n{encoding}\
         Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nReferrer-Policy: no-referrer\r\n\
         Content-Security-Policy: frame-ancestors 'none'\r\n\r\n"
    );
    stream.write_all(&[head.as_bytes(), &body].concat())
}
