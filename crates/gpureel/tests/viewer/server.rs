//! Whom `open` answers, and what it prints.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::{GPUREEL, files};

struct Served {
    child: Child,
    port: u16,
    token: String,
}

impl Served {
    fn new(folder: &Path, words: &str) -> Served {
        let mut command = Command::new(GPUREEL);
        command.current_dir(folder).arg("open").args(words.split(' '));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (port, token) =
            address.strip_prefix("http://127.0.0.1:").unwrap().split_once("/?token=").unwrap();
        Served { child, port: port.parse().unwrap(), token: token.into() }
    }

    fn send(&self, request: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let mut answer = String::new();
        stream.write_all(format!("{request}\r\nConnection: close\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn get(&self, target: &str) -> (u16, String) {
        self.send(&format!("GET {target}&token={} HTTP/1.1\r\nHost: localhost", self.token))
    }

    fn json(&self, target: &str) -> Value {
        serde_json::from_str(&self.get(target).1).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_request_needs_the_token_and_a_loopback_host() {
    let folder = files::folder();
    let [served, other] = [(); 2].map(|()| Served::new(folder.path(), "sample.reel"));
    let token = &served.token;
    assert_eq!(token.len(), 32);
    for path in ["/?", "/contents?", "/overview?trace=0&", "/details?trace=0&row=0&index=0&"] {
        let ask = |token: &str, host: &str| served.send(&format!("GET {path}{token} HTTP/1.1\r\n{host}"));
        for wrong in ["", "token=", &format!("token={}", &token[..31]), &format!("token={}", other.token)] {
            let (status, body) = ask(wrong, "Host: localhost");
            assert!(status == 403 && body.starts_with("the token is missing or wrong"), "{path}{wrong}");
        }
        let status = |host| ask(&format!("token={token}"), host).0;
        assert_eq!(
            ["Host: example.test", "Host: localhost.example.test:80", "Accept: */*"].map(status),
            [403; 3]
        );
        assert_eq!(["Host: 127.0.0.1:9", "host: LOCALHOST", "Host: [::1]:8000"].map(status), [200; 3]);
    }
}

#[test]
fn a_bad_request_is_told_why_and_the_server_goes_on() {
    let folder = files::folder();
    let served = Served::new(folder.path(), "sample.reel");
    assert_eq!(served.send("nonsense").0, 400);
    assert_eq!(served.send("POST / HTTP/1.1").0, 405);
    assert_eq!(served.get("/other?").0, 404);
    assert_eq!(served.get("/overview?trace=1"), (404, "there is no such trace\n".into()));
    assert_eq!(served.get("/view?trace=0&from=-1"), (400, "from is not a whole number\n".into()));
    assert_eq!(served.get("/statistics?trace=0&from=1"), (400, "to is missing\n".into()));
    assert_eq!(served.json("/details?trace=0&row=99&index=0"), Value::Null);
    for (from, to) in [(9, 0), (0, u64::MAX), (u64::MAX, u64::MAX)] {
        for path in ["view", "statistics"] {
            let target = format!("/{path}?trace=0&from={from}&to={to}&columns=0&rows=0,99&series=0,99");
            assert_eq!(served.get(&target).0, 200, "{target}");
        }
    }
}

#[test]
fn it_prints_the_tunnel_and_names_what_stops_it() {
    let folder = files::folder();
    let mut served = Served::new(folder.path(), "sample.reel");
    let port = served.port;
    let said = BufReader::new(served.child.stderr.take().unwrap());
    assert!(said.lines().nth(1).unwrap().unwrap().contains(&format!("ssh -N -L {port}:127.0.0.1:{port} ")));

    for (words, cause) in [
        (format!("sample.reel --port {port}"), "cannot listen on port"),
        ("absent".into(), "cannot read absent"),
    ] {
        let output =
            Command::new(GPUREEL).current_dir(&folder).arg("open").args(words.split(' ')).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn two_files_are_compared_unless_they_are_ranks_of_one_job() {
    let folder = files::folder();
    let names = |words| Served::new(folder.path(), words).json("/contents?")["names"].take();
    assert_eq!(names("sample.reel faster.reel"), json!(["sample.reel", "faster.reel"]));
    assert_eq!(names("rank-0.reel rank-0.reel"), json!(["rank-0.reel", "rank-0.reel"]));
    assert_eq!(names("rank-0.reel rank-1.reel"), json!(["rank-0.reel, rank-1.reel"]));
    assert_eq!(names("--job sample.reel faster.reel"), json!(["sample.reel, faster.reel"]));
}
