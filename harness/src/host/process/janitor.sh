# shellcheck shell=sh
# Waits until the harness closes our standard input, as its death does too, and then runs the script in $1.
trap '' HUP INT TERM PIPE
script=$1 keep='' owner=''
shift
echo ready
exec >/dev/null

while IFS= read -r message; do
    case $message in
        keep=*) keep=${message#*=} ;;
        owner=*) owner=${message#*=} ;;
    esac
done
while [ -e "$keep" ] && kill -0 "${owner:-$$}"; do sleep 1; done
eval "$script"
