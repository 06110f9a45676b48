#!/usr/bin/perl
# Runs on a kind node, and carries its pods' connections and logs over its standard streams. relay.rs has the frames.
# It is Perl because every node image has that, and no other program there can listen.
use strict;
use warnings;
use IO::Select;
use IO::Socket::IP;

my ( $FIRST_GROUP, $LAST_GROUP ) = @ARGV;
my $TICK  = 0.05;
my $CHUNK = 1 << 16;
my ( %connections, %logs );
my ( $input, $last_id ) = ( q{}, 0 );

sub tell_harness {
    my ( $tag, $id, $payload ) = @_;
    print {*STDOUT} pack 'a N N/a*', $tag, $id, $payload or exit;
    return;
}

sub contents {
    my ($path) = @_;
    open my $file, '<', $path or return q{};
    local $/ = undef;
    my $text = <$file>;
    close $file;
    return $text // q{};
}

# The live processes of the target's pods, each with the group that marks its pod.
sub marked_processes {
    my %group_of;
    for my $process ( glob '/proc/[0-9]*' ) {
        my $status = contents("$process/status");
        next if $status =~ /^State:\s+Z/xms && $status =~ /^Threads:\s+1$/xms;
        my ($groups) = $status =~ /^Groups:([^\n]*)/xms or next;
        my ($group) = grep { $_ >= $FIRST_GROUP && $_ <= $LAST_GROUP } split q{ }, $groups or next;
        $group_of{ substr $process, length '/proc/' } = $group;
    }
    return %group_of;
}

# The group and the container of the process that has connected from this port.
sub caller_at {
    my ($port) = @_;
    my $suffix = sprintf ':%04X', $port;
    my %group_of = marked_processes();
    for my $pid ( keys %group_of ) {
        my %is_own = map { ( readlink $_ // q{} ) =~ /^socket:\[(\d+)/xms ? ( $1, 1 ) : () } glob "/proc/$pid/fd/*";
        for my $table ( %is_own ? qw(tcp tcp6) : () ) {
            my @rows = map { [split] } grep { index( $_, $suffix ) > 0 } split /\n/xms, contents("/proc/$pid/net/$table");
            next if !grep { substr( $_->[1], -5 ) eq $suffix && $is_own{ $_->[9] } } @rows;
            my @ids = contents("/proc/$pid/cgroup") =~ /([[:xdigit:]]{64})[^\/\n]*$/xms;
            return join q{ }, $group_of{$pid}, @ids;
        }
    }
    return q{};
}

sub send_signal {
    my ( $signal, $group ) = @_;
    while (1) {
        my %group_of = marked_processes();
        my $count    = kill $signal, grep { $group_of{$_} == $group } keys %group_of;
        return if $signal ne 'KILL' || !$count;
        IO::Select->select( undef, undef, undef, $TICK / 10 );
    }
    return;
}

# Files are known by their inodes, as the kubelet rotates and removes them.
sub read_logs {
    for my $group ( keys %logs ) {
        my $files = $logs{$group}{files} //= {};
        for my $path ( glob "$logs{$group}{folder}/*/*.log" ) {
            my $inode = ( stat $path )[1] or next;
            $files->{$inode} //= { handle => IO::File->new( $path, '<' ), rest => q{}, rank => scalar keys %{$files} };
        }
        for my $file ( sort { $a->{rank} <=> $b->{rank} } grep { $_->{handle} } values %{$files} ) {
            1 while sysread $file->{handle}, $file->{rest}, $CHUNK, length $file->{rest};
            my $lines = substr $file->{rest}, 0, rindex( $file->{rest}, "\n" ) + 1, q{};

            # A line has a time and a stream, and then F, or P if the next one goes on with it.
            $lines =~ s/^\S+[ ]\S+[ ](?:F[ ]?|P[ ]([^\n]*)\n)/$1 \/\/ q{}/egxms;
            tell_harness( 'L', $group, $lines ) if length $lines;
        }
    }
    return;
}

# A kubelet that is in the middle of a sync restarts a container although its pod is deleted, and that would take the
# ports of the next pod. It starts none for which it cannot make a log folder.
sub forbid_restarts {
    my ($group) = @_;
    read_logs();
    for my $folder ( $logs{$group} ? glob $logs{$group}{folder} : () ) {
        system 'rm', '-rf', $folder;
        IO::File->new( $folder, '>' );
    }
    return;
}

my %ON_FRAME = (
    D => sub { $connections{ $_[0] }{unsent} .= $_[1] if $connections{ $_[0] } },
    C => sub { $connections{ $_[0] }{is_ending} = 1   if $connections{ $_[0] } },
    L => sub { $logs{ $_[0] } = { folder => "/var/log/pods/*_$_[1]" } },
    S => sub {
        my ( $group, $signal ) = @_;
        forbid_restarts($group) if $signal eq 'KILL';
        send_signal( $signal, $group );
        read_logs();
        delete $logs{$group} if $signal eq 'KILL';
        tell_harness( 'S', $group, q{} );
    },
);

sub read_harness {
    sysread STDIN, $input, $CHUNK, length $input or exit;
    while ( length $input >= 9 && length $input >= 9 + unpack 'x5 N', $input ) {
        my ( $tag, $id, $payload ) = unpack 'a N N/a*', $input;
        substr $input, 0, 9 + length $payload, q{};
        $ON_FRAME{$tag}->( $id, $payload );
    }
    return;
}

sub accept_from {
    my ($listener) = @_;
    my $socket = $listener->accept or return;
    $socket->blocking(0);
    $socket->setsockopt( Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1 );
    $connections{ ++$last_id } = { socket => $socket, unsent => q{} };
    tell_harness( 'O', $last_id, caller_at( $socket->peerport // 0 ) );
    return;
}

# A paused pod reads nothing, and must not hold up the others.
sub exchange {
    my ($id) = @_;
    my $it   = $connections{$id};
    my $read = sysread $it->{socket}, my $data, $CHUNK;
    my $is_over = defined $read ? !$read : !$!{EAGAIN};
    tell_harness( 'D', $id, $data ) if $read;
    substr $it->{unsent}, 0, syswrite( $it->{socket}, $it->{unsent} ) // 0, q{} if length $it->{unsent};
    if ( $is_over || ( $it->{is_ending} && !length $it->{unsent} ) ) {
        delete $connections{$id};
        tell_harness( 'C', $id, q{} );
    }
    return;
}

require IO::File;
local $SIG{PIPE} = 'IGNORE';
STDOUT->autoflush(1);
my @listening = ( Listen => 128, LocalPort => 0 );
my $listener  = IO::Socket::IP->new( @listening, LocalHost => q{::}, V6Only => 0 )
  // IO::Socket::IP->new( @listening, LocalHost => '0.0.0.0' ) // die "cannot listen: $!\n";
tell_harness( 'P', $listener->sockport, q{} );
while (1) {
    my $readers = IO::Select->new( \*STDIN, $listener, map { $_->{socket} } values %connections );
    my $writers = IO::Select->new( map { length $_->{unsent} ? $_->{socket} : () } values %connections );
    my ($readable) = IO::Select->select( $readers, $writers, undef, $TICK );
    for my $handle ( @{ $readable // [] } ) {
        read_harness()         if $handle == \*STDIN;
        accept_from($listener) if $handle == $listener;
    }
    exchange($_) for keys %connections;
    read_logs();
}
