//! A conda channel on this machine, with real packages and faults to order.

use crate::sandbox::Sandbox;
use serde_json::{Map, json};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Half the file comes, and then nothing.
    Hang,
    /// Half the file comes, and the connection is closed.
    Cut,
    WrongBytes,
}

#[derive(Default)]
pub struct State {
    packages: BTreeMap<String, Vec<u8>>,
    /// One for each of the next downloads.
    pub faults: Vec<Fault>,
    /// The head of each request.
    pub requests: Vec<String>,
}

pub struct Channel {
    pub address: SocketAddr,
    pub state: Arc<Mutex<State>>,
}

impl Channel {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(State::default())));
        let channel = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        std::thread::spawn(move || {
            let mut hanging = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("");
                let mut state = state.lock().unwrap();
                state.requests.push(head.join("\n"));
                let package = state.packages.get(path.rsplit('/').next().unwrap()).cloned();
                let fault = package.as_ref().and_then(|_| state.faults.pop());
                let found =
                    if path.ends_with("/conda-forge/noarch/repodata.json") { Some(state.index()) } else { package };
                let (status, mut body) = found.map_or((404, Vec::new()), |body| (200, body));
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                match fault {
                    Some(Fault::WrongBytes) => body[20] ^= 1,
                    Some(_) => body.truncate(body.len() / 2),
                    None => {}
                }
                let _ = stream.write_all(&body);
                if fault == Some(Fault::Hang) {
                    hanging.push(stream);
                }
            }
        });
        channel
    }

    /// Adds a package with one header, `NAME.h`, that defines `VALUE` as its version.
    pub fn publish(&self, name: &str, version: u32) {
        let index =
            json!({ "name": name, "version": version.to_string(), "build": "0", "build_number": 0, "depends": [] })
                .to_string();
        let header = format!("include/{name}.h");
        let sandbox = Sandbox::new(&[
            ("info/index.json", &index),
            ("info/files", &header),
            (&header, &format!("#define VALUE {version}\n")),
        ]);
        sandbox.run("python3", &["-m", "tarfile", "-c", "a.tar.bz2", "info", "include"]).exits(0);
        self.state.lock().unwrap().packages.insert(format!("{name}-{version}-0.tar.bz2"), sandbox.bytes("a.tar.bz2"));
    }

    /// Serves a file that is no package, and returns its address.
    pub fn serve(&self, name: &str, bytes: &[u8]) -> String {
        self.state.lock().unwrap().packages.insert(name.to_owned(), bytes.to_vec());
        format!("http://{}/{name}", self.address)
    }

    pub fn downloads(&self) -> usize {
        self.state.lock().unwrap().requests.iter().filter(|head| head.contains(".tar.bz2 ")).count()
    }
}

impl State {
    fn index(&self) -> Vec<u8> {
        let record = |(file, bytes): (&String, &Vec<u8>)| {
            let [_, version, name] = file.rsplitn(3, '-').collect::<Vec<_>>()[..] else { panic!("{file}") };
            let sha256 = cubinet_base::Digest::of(bytes).to_string();
            (
                file.clone(),
                json!({ "name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "size": bytes.len(), "sha256": sha256 }),
            )
        };
        json!({ "info": { "subdir": "noarch" }, "packages": self.packages.iter().map(record).collect::<Map<_, _>>() })
            .to_string()
            .into_bytes()
    }
}
