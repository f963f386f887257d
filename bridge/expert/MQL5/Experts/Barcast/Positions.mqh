// Brings g_holdings up to date with the terminal's positions, and decides which are the instance's.

// A netting account merges everyone's trades in one position, whose magic number then says little.
bool IsOwnOnNetting(Holding &holding)
{
   bool has_own_magic = PositionGetInteger(POSITION_MAGIC) == g_magic;
   long changed = PositionGetInteger(POSITION_TIME_UPDATE);
   if(has_own_magic && !holding.is_shared && SideOf(holding.lots - holding.proven_lots) == 0)
      return true;
   Story story;
   ZeroMemory(story);
   ReadStory(holding.id, story);
   // Someone may have closed a part and added as much, which only their deals can show.
   bool awaits_deals = !has_own_magic && story.last_time < changed && BrokerTime() - changed < SETTLE_SECONDS;
   if(story.has_other_entry)
      holding.is_shared = true;
   else if(!awaits_deals && story.has_own_entry && SideOf(story.lots - holding.lots) == 0)
   {
      holding.is_shared = false;
      holding.proven_lots = holding.lots;
      return true;
   }
   return !awaits_deals && !holding.is_shared && SideOf(holding.lots) == SideOf(holding.own_lots)
          && MathAbs(holding.lots) < MathAbs(holding.own_lots) + LOT_DUST;
}

// Starts to follow the selected position. Returns -1 if it is of no concern.
int AdoptPosition(const string symbol, const long id, const double lots)
{
   if(PositionGetInteger(POSITION_MAGIC) != g_magic)
      return IsNetting() && FindBook(symbol) >= 0 ? AddHolding(symbol, id, 0, 0) : -1;
   int book = OpenBook(symbol);
   if(SideOf(g_books[book].entry_lots) == SideOf(lots))
      return AddHolding(symbol, id, g_books[book].entry_lots, g_books[book].entry_stop);
   return AddHolding(symbol, id, lots, 0);
}

void UpdateHolding(Holding &holding, Book &book, const double lots)
{
   if(SideOf(lots - holding.lots) != 0)
   {
      holding.is_doubted = false;
      book.busy_moment = g_now;
   }
   holding.is_listed = true;
   holding.listed_moment = g_now;
   holding.lots = lots;
   holding.ticket = PositionGetInteger(POSITION_TICKET);
   holding.opened = PositionGetInteger(POSITION_TIME_MSC);
   if(holding.stop > 0 && PositionGetDouble(POSITION_SL) <= 0)
      ZeroMemory(book.stop_pause); // a stop that has gone missing does not wait its turn
   holding.stop = PositionGetDouble(POSITION_SL);
   holding.take_profit = PositionGetDouble(POSITION_TP);
   holding.is_own = !IsNetting() || IsOwnOnNetting(holding);
   if(!holding.is_own)
      return;
   int side = SideOf(lots);
   if(side != SideOf(holding.own_lots))
      holding.tightest_stop = 0;
   holding.tightest_stop = TighterStop(side, holding.tightest_stop, holding.stop);
   if(holding.stop > 0)
      holding.stop_failures = 0;
   if(side != SideOf(book.entry_lots) || side != SideOf(holding.own_lots))
      holding.own_lots = lots;
   // A signal that finds its position open has had its entry, however that position ends.
   if(HasTarget(book) && SideOf(book.signal.lots) == side)
   {
      book.entered = book.sequence;
      book.refusal = 0;
   }
}

void ReadSelectedPosition()
{
   string symbol = PositionGetString(POSITION_SYMBOL);
   long id = PositionGetInteger(POSITION_IDENTIFIER);
   int side = PositionGetInteger(POSITION_TYPE) == POSITION_TYPE_BUY ? 1 : -1;
   double lots = side * PositionGetDouble(POSITION_VOLUME);
   int index = FindHolding(id);
   if(index < 0)
      index = AdoptPosition(symbol, id, lots);
   if(index < 0)
      return;
   int book = OpenBook(symbol);
   UpdateHolding(g_holdings[index], g_books[book], lots);
}

// A position that has left the list blocks its symbol until its closing deal says when it went.
// The list may also be empty merely because the terminal is still loading it.
bool IsAccountedFor(const Holding &holding)
{
   Story story;
   ZeroMemory(story);
   if(ReadStory(holding.id, story) && story.closed_volume > 0 && SideOf(story.lots) == 0)
      return true;
   return HasWatched(holding.listed_moment, SETTLE_SECONDS);
}

void ReadPositions()
{
   for(int i = 0; i < ArraySize(g_holdings); i++)
      g_holdings[i].is_listed = false;
   // From the end, since a position that closes meanwhile then makes one come up twice rather than not at all.
   for(int i = PositionsTotal() - 1; i >= 0; i--)
   {
      if(PositionGetTicket(i) != 0)
         ReadSelectedPosition();
   }
   int kept = 0;
   for(int i = 0; i < ArraySize(g_holdings); i++)
   {
      if(!g_holdings[i].is_listed)
      {
         int book = OpenBook(g_holdings[i].symbol);
         g_books[book].busy_moment = g_now;
         if(IsAccountedFor(g_holdings[i]))
            continue;
      }
      if(kept < i)
         g_holdings[kept] = g_holdings[i];
      kept++;
   }
   ArrayResize(g_holdings, kept);
}

// Returns why a symbol on which the instance holds nothing is not free, or "".
string HoldingObstacle(const string symbol)
{
   for(int i = 0; i < ArraySize(g_holdings); i++)
   {
      if(g_holdings[i].symbol != symbol)
         continue;
      if(g_holdings[i].is_listed)
         return "someone else's position holds the symbol";
      return "the deal that closed the last position has not arrived";
   }
   return "";
}
