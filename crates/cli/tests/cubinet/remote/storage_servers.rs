//! The servers that only keep objects.

use super::servers::{Server, certificates, free_port, wait_until};
use crate::sandbox::{Sandbox, home, repository, tool};
use crate::tiers::require_second_tier;

/// `stand_in.py`, which lists what it can do.
pub fn stand_in() -> Server {
    Server::start(Sandbox::new(&[("fault", "")]), |files, port| {
        let mut command = files.command("python3");
        command.arg(repository().join("crates/cli/tests/cubinet/remote/stand_in.py")).arg(port.to_string());
        command
    })
}

/// Anyone may read, and the key `writer` may also write.
const IDENTITIES: &str = r#"{"identities": [
    {"name": "anonymous", "actions": ["Read"]},
    {"name": "ci", "credentials": [{"accessKey": "writer", "secretKey": "swordfish"}], "actions": ["Read", "Write", "List"]}
]}"#;

/// S3, with the bucket `team`.
pub fn seaweedfs() -> Server {
    require_second_tier("a server");
    let (weed, filer) = (tool("seaweedfs", "weed"), free_port());
    let server = Server::start(Sandbox::new(&[("identities.json", IDENTITIES)]), |files, port| {
        let mut command = files.command(weed);
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=100"]);
        command.args(["-volume.max=20", "-s3", "-s3.config=identities.json", "-s3.port.iceberg=0"]);
        command.args([format!("-s3.port={port}"), format!("-filer.port={filer}")]);
        let others = "master.port master.port.grpc volume.port volume.port.grpc filer.port.grpc s3.port.grpc";
        command.args(others.split(' ').map(|name| format!("-{name}={}", free_port())));
        command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        command
    });
    let put = "import sys, urllib.request as web; web.urlopen(web.Request(sys.argv[1], b'ready', method='PUT'))";
    let first_object = format!("http://127.0.0.1:{filer}/buckets/team/ready");
    wait_until(|| server.files.run("python3", &["-c", put, &first_object]).code == 0);
    server
}

/// GET and PUT over TLS by `ca.pem`, for the user `ci` with the password `swordfish`. Its objects are in `served`.
pub fn rclone() -> Server {
    require_second_tier("a server");
    let (rclone, files) = (tool("rclone", "rclone"), Sandbox::new(&[("served/cache/.keep", "")]));
    certificates(&files);
    Server::start(files, |files, port| {
        let mut command = files.command(rclone);
        command.args([
            "serve",
            "webdav",
            "served",
            "--cert=server.pem",
            "--key=server.key",
            "--user=ci",
            "--pass=swordfish",
        ]);
        command.arg(format!("--addr=127.0.0.1:{port}"));
        command
    })
}

/// The base64 of `swordfish`.
pub const AZURE_KEY: &str = "c3dvcmRmaXNo";

/// Azure's emulator. The account `team` has the containers `private` and `public`.
pub fn azurite() -> Server {
    require_second_tier("a server");
    let (node, modules, mut files) = (tool("nodejs=22", "node"), home().join("azurite"), Sandbox::new(&[]));
    files.put_on_path(node.parent().unwrap());
    let program = modules.join("node_modules/.bin/azurite-blob");
    if !program.exists() {
        let packages = ["azurite@3.37.0", "@azure/storage-blob@12"];
        files
            .run("npm", &[&["install", "--no-audit", "--prefix", modules.to_str().unwrap()], &packages[..]].concat())
            .exits(0);
    }
    files.set("AZURITE_ACCOUNTS", format!("team:{AZURE_KEY}"));
    files.set("NODE_PATH", modules.join("node_modules"));
    let server = Server::start(files, |files, port| {
        let mut command = files.command(program);
        command.args([
            "--disableTelemetry",
            "--inMemoryPersistence",
            "--skipApiVersionCheck",
            "--blobHost",
            "127.0.0.1",
        ]);
        command.args(["--blobPort", &port.to_string()]);
        command
    });
    let create = "const service = require('@azure/storage-blob').BlobServiceClient.fromConnectionString(process.argv[1]);\n\
        service.createContainer('private').then(() => service.createContainer('public', { access: 'blob' }))";
    server.files.run(node, &["-e", create, &connection_string(&server, AZURE_KEY)]).exits(0);
    server
}

pub fn connection_string(azurite: &Server, key: &str) -> String {
    format!("DefaultEndpointsProtocol=http;AccountName=team;AccountKey={key};BlobEndpoint={}/team", azurite.url())
}
