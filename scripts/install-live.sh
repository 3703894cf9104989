#!/bin/sh
# Installs what `make test-live` reads from: Airflow 3 and dbt, each in its own environment under .tools/.
# Usage: install-live.sh PATH_OF_UV
set -eu
uv=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
cd "$(dirname "$0")/.."

install() {
    folder=.tools/$1
    shift
    [ "$(cat "$folder/.installed" 2>/dev/null)" = "$*" ] && return
    echo "Installing $* into $folder"
    "$uv" venv --quiet --clear --python "$(dirname "$uv")/python" "$folder"
    "$uv" pip install --quiet --compile-bytecode --python "$folder/bin/python" "$@"
    echo "$*" >"$folder/.installed"
}

install airflow 'apache-airflow>=3,<4'
# Later versions of dbt have a dependency that downloads while it builds.
install dbt 'dbt-core==1.10.*' dbt-postgres

sh scripts/install-servers.sh
