# Sourced by the dist_* scripts. `launch RANKS SCRIPT ARGS...` starts one process for each rank.
launch() {
    local tools ranks=$1 script=$2 python=python
    shift 2
    tools="$(dirname "${BASH_SOURCE[0]}")"
    # The set-up scripts install into .venv; an environment that has mmhoi comes first.
    if [ -x "$tools/../.venv/bin/python" ] && ! command -v mmhoi >/dev/null; then
        python="$tools/../.venv/bin/python"
    fi
    exec "${PYTHON:-$python}" "$tools/launch.py" \
        --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
        --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
        --nproc_per_node="$ranks" -- "$tools/$script" --launcher pytorch "$@"
}
