//! Real servers, each with a folder and a loopback port of its own.

use std::fs::{self, File};
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use kiln_harness::{program, succeed, wait_for};
use tempfile::TempDir;

pub const S3_LOGIN: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "not-a-secret")];

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    _process: Process,
    pub address: SocketAddr,
    folder: TempDir,
}

pub fn unused_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

impl Server {
    /// `command` is given the address, and the folder that it will run in.
    pub fn start(command: impl FnOnce(SocketAddr, &Path) -> Command) -> Self {
        let (address, folder) = (unused_address(), TempDir::new().unwrap());
        let log_path = folder.path().join("log");
        let log = File::create(&log_path).unwrap();
        let mut command = command(address, folder.path());
        command.current_dir(&folder).stdout(log.try_clone().unwrap()).stderr(log);
        let mut process = Process(command.spawn().unwrap());
        wait_for("a server to listen", || {
            assert!(
                process.0.try_wait().unwrap().is_none(),
                "{command:?}: {:?}",
                fs::read_to_string(&log_path)
            );
            TcpStream::connect(address).ok()
        });
        Self { _process: process, address, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// With the bucket `kiln`.
    pub fn minio() -> Self {
        Self::minio_in("us-east-1")
    }

    /// It refuses what is signed for another region.
    pub fn minio_in(region: &str) -> Self {
        let server = Self::start(|address, folder| {
            fs::create_dir_all(folder.join("data/kiln")).unwrap();
            let mut minio = Command::new(program("minio"));
            minio.args(["server", "--certs-dir=certs", "--address", &address.to_string(), "data"]);
            minio.envs([("MINIO_ROOT_USER", S3_LOGIN[0].1), ("MINIO_ROOT_PASSWORD", S3_LOGIN[1].1)]);
            minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_SITE_REGION", region)]);
            minio
        });
        wait_for("MinIO to be ready", || {
            fs::read_to_string(server.path("log")).ok().filter(|log| log.contains("API: "))
        });
        server
    }

    /// `/put` takes GET and PUT with a bearer token, and `/files` shows the same to anyone.
    /// `/dav` is WebDAV with a password, and makes no folder unasked.
    pub fn web() -> Self {
        let server = Self::nginx(
            "root .;
             location /put/ {
               if ($http_authorization != 'Bearer letmein') { return 403; }
               dav_methods PUT; create_full_put_path on;
             }
             location /files/ { alias put/; }
             location /dav/ {
               auth_basic kiln; auth_basic_user_file users;
               dav_methods PUT MKCOL; dav_ext_methods PROPFIND;
             }",
        );
        fs::write(server.path("users"), "ci:{PLAIN}p@ss").unwrap();
        fs::create_dir(server.path("dav")).unwrap();
        server
    }

    /// A gRPC proxy that wants an API key, and its own certificate from the client too.
    pub fn guarding(engine: &Self) -> Self {
        let server = Self::nginx(&format!(
            "ssl_verify_client on; ssl_client_certificate cert.pem;
             location / {{
               if ($http_x_api_key != letmein) {{ return 401; }}
               grpc_pass {};
             }}",
            engine.address
        ));
        let identity = ["cert.pem", "key.pem"].map(|name| fs::read(server.path(name)).unwrap());
        fs::write(server.path("identity.pem"), identity.concat()).unwrap();
        server
    }

    /// Takes GET, HEAD and PUT from anyone, without TLS. `habits` are more of nginx's directives.
    pub fn plain(habits: &str) -> Self {
        Self::nginx_with("", &format!("root files; dav_methods PUT; create_full_put_path on; {habits}"))
    }

    /// Without TLS.
    pub fn grpc(habits: &str) -> Self {
        Self::nginx_with("http2", habits)
    }

    pub fn url(&self) -> String {
        format!("http://{}/kiln", self.address)
    }

    /// nginx's requests since the last call that begin with `start`, each as
    /// `METHOD STATUS PATH AUTHORIZATION S3-TOKEN`.
    pub fn requests(&self, start: &str) -> Vec<String> {
        // Its one process logs each request before it turns to this one.
        let _ = TcpStream::connect(self.address).unwrap().write_all(b"?\r\n\r\n");
        let log = wait_for("nginx to log its requests", || {
            fs::read_to_string(self.path("requests")).ok().filter(|log| log.contains(" 400 "))
        });
        fs::write(self.path("requests"), "").unwrap();
        log.lines()
            .filter(|line| line.starts_with(start) && !line.contains(" 400 "))
            .map(Into::into)
            .collect()
    }

    /// With TLS for `localhost`, by the certificate `cert.pem`.
    fn nginx(server: &str) -> Self {
        Self::nginx_with("ssl http2", server)
    }

    fn nginx_with(protocols: &str, server: &str) -> Self {
        Self::start(|address, folder| {
            let make_secrets = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/make-secrets");
            succeed(Command::new(make_secrets).arg(folder).arg("localhost"));
            let config = format!(
                "load_module /usr/lib/nginx/modules/ngx_http_dav_ext_module.so;
                 daemon off; master_process off; pid pid; error_log stderr;
                 events {{}}
                 http {{
                   log_format brief '$request_method $status $uri $http_authorization $http_x_amz_security_token';
                   access_log requests brief; client_max_body_size 0; client_body_temp_path t;
                   proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
                   ssl_certificate cert.pem; ssl_certificate_key key.pem;
                   server {{ listen {address} {protocols}; {server} }}
                 }}"
            );
            fs::write(folder.join("nginx.conf"), config).unwrap();
            let mut nginx = Command::new("/usr/sbin/nginx");
            nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
            nginx
        })
    }

    /// Its actions see nothing of this machine's files but `mounts`.
    pub fn buildbox(mounts: &[&str]) -> Self {
        Self::start(|address, folder| {
            let mut casd = Command::new(program("buildbox-casd"));
            casd.arg(format!("--bind={address}")).args([
                "--quota-high=4G",
                "--jobs=2",
                "--cache-failures=false",
            ]);
            casd.arg(format!("--buildbox-run={}", program("buildbox-run").display()));
            casd.arg("--runner-arg=--staging-mode=copy-or-link");
            casd.args(mounts.iter().map(|mount| format!("--runner-arg=--ro-bind-mount={mount}")))
                .arg(folder.join("cache"));
            casd
        })
    }
}

/// Every file under a folder.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
