#!/usr/bin/env perl
use strict;
use warnings;
use FindBin;
use lib "$FindBin::Bin/../lib";
use Expenses::Amount qw(to_cents);
use Expenses::Csv qw(row);

my @rows = row(qw(date description cents));
while (my $line = <STDIN>) {
    $line =~ s/\r?\n\z//;
    my ($date, $description, $amount) = split /\t/, $line, 3;
    die "line $.: expected three fields\n" unless defined $amount;
    push @rows, row($date, $description, to_cents($amount));
}
print @rows;
