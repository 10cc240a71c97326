#!/usr/bin/env bash
# Boots a node, runs its arguments as a command, and takes everything down by exiting. run.sh starts it as process 1
# of new namespaces, whose network has no route out.
set -euo pipefail
[ $$ = 1 ] || { echo "node.sh is started by run.sh" >&2 && exit 1; }
state=$SECRETWIRE_NODE
readonly api=10.96.0.1 node=10.244.0.1

isolate() {
  hostname node
  for dir in /run /var/log /var/lib; do mount -t tmpfs tmpfs "$dir"; done
  umount --recursive /sys/fs/cgroup
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for name in blkio cpu cpuacct cpuset devices freezer memory pids; do
    mount --mkdir -t cgroup -o "$name" cgroup "/sys/fs/cgroup/$name"
  done
  # The kubelet would set these on the host. It is shown files that already hold what it wants.
  mount --bind -o ro /proc/sys/vm /proc/sys/vm
  mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
  while read -r path value; do
    echo "$value" >"/run/${path#*/}"
    mount --bind "/run/${path#*/}" "/proc/sys/$path"
  done <<<$'kernel/panic 10\nkernel/panic_on_oops 1\nvm/overcommit_memory 1'
  mount --make-rshared /

  # With no kube-proxy, the API server holds its own Service address, and calls webhooks at their pods'.
  # A bridge with no MAC of its own takes its lowest port's, so a new pod would cut off the others until ARP expires.
  ip -batch - <<END
link set lo up
link add pods address 02:00:00:00:00:01 type bridge
address add $node/24 dev pods
address add $api/32 dev pods
link set pods up
END
}

configure() {
  build/secretwire certs --out tls --host "$api" >/dev/null
  openssl genrsa -out accounts.key 2>/dev/null
  openssl rand -hex 16 | tr -d '\n' >token
  echo "$(cat token),admin,1,system:masters" >tokens.csv
  {
    kubectl config set-cluster node --server "https://$api" --certificate-authority tls/ca.crt --embed-certs
    kubectl config set-credentials admin --token "$(cat token)"
    kubectl config set-context node --cluster node --user admin
    kubectl config use-context node
  } >/dev/null
  mkdir cni
  cat >cni/pods.conflist <<END
{"name": "pods", "cniVersion": "1.0.0", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "${node%.1}.0/24"}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "busybox:local"
  disable_apparmor = true
  restrict_oom_score_adj = true
  [plugins."io.containerd.grpc.v1.cri".containerd]
    snapshotter = "native"
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "$state/cni"
END
  cat >kubelet.json <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
 "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
 "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "failSwapOn": false, "oomScoreAdj": 0, "resolvConf": "",
 "makeIPTablesUtilChains": false, "imageGCHighThresholdPercent": 100, "evictionHard": {"nodefs.available": "0%"}}
END
}

start() { "$@" &>"$1.log" & }

await() {
  for _ in $(seq 240); do
    "$@" &>/dev/null && return
    sleep 0.5
  done
  tail -n 20 ./*.log >&2
  echo "the node did not come up: gave up on $*" >&2
  exit 1
}

boot() {
  start etcd --data-dir /run/etcd --quota-backend-bytes 4000000000
  start containerd --config containerd.toml
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address "$node" \
    --tls-cert-file tls/tls.crt --tls-private-key-file tls/tls.key --token-auth-file tokens.csv \
    --authorization-mode RBAC --service-cluster-ip-range "${api%.1}.0/16" --service-account-issuer node \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --enable-aggregator-routing --kubelet-preferred-address-types InternalIP
  await kubectl get --raw /readyz
  for archive in ./*.tar; do ctr --namespace k8s.io images import --snapshotter native "$archive" >/dev/null; done
  local client=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
  start kube-controller-manager "${client[@]}" --root-ca-file tls/ca.crt
  start kube-scheduler "${client[@]}"
  start kubelet --kubeconfig kubeconfig --config kubelet.json --node-ip "$node"
  await kubectl wait node/node --for condition=Ready --timeout 1s
  await kubectl get serviceaccount default
}

export KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/cache
isolate
(cd "$state" && configure && boot)
"$@"
